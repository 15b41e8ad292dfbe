apiVersion: v2
name: bgfl
description: A BGFL testbed of any size, or one organisation's site in an existing consortium.
type: application
version: 0.2.0
kubeVersion: ">=1.27.0-0"
