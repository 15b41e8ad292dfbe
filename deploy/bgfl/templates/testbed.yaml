{{- if eq .Values.mode "testbed" }}
{{- $testbed := .Values.testbed }}
{{- $nodes := mul $testbed.sites $testbed.nodesPerSite }}
{{- if or (lt $nodes 2) (gt $nodes 1000) }}
{{- fail (printf "a testbed has from 2 to 1,000 nodes, not %d" $nodes) }}
{{- end }}
{{- $parts := list "chain" "publisher" }}
{{- range until (int $testbed.sites) }}
{{- $parts = append $parts (printf "site-%d" (add1 .)) }}
{{- end }}
{{- $secret := $testbed.existingSecret | default (printf "%s-secrets" .Release.Name) }}

{{- if not $testbed.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $secret).data | default dict }}
{{- range $parts }}
{{- $_ := set $kept . (get $kept . | default (randAlphaNum 48 | b64enc)) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "bgfl.metadata" (dict "root" $ "name" "secrets") | nindent 2 }}
  annotations:
    # The volumes outlast the release, and are of no use without their keys.
    helm.sh/resource-policy: keep
data: {{ toJson $kept }}
{{- end }}

{{- range $part := $parts }}
{{- $this := dict "root" $ "part" $part }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "bgfl.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  # The parts need each other in order to become ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "bgfl.selector" $this | nindent 4 }}
  ports:
    {{- if eq $part "chain" }}
    - {name: rpc, port: 8545}
    {{- else }}
    - {name: swarm, port: 4001}
    {{- end }}
    {{- if eq $part "publisher" }}
    - {name: api, port: 8000}
    {{- end }}
---
{{ include "bgfl.statefulSet" $this }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: secrets
          secret:
            secretName: {{ $secret | quote }}
            defaultMode: 0440
            {{- if ne $part "chain" }}
            items: [{key: {{ $part }}, path: {{ $part }}}]
            {{- end }}
      containers:
        - name: bgfl
          args:
            - testbed
            - part
            - {{ $part }}
            - --sites={{ $testbed.sites }}
            - --nodes-per-site={{ $testbed.nodesPerSite }}
            - --hosts={{ $.Release.Name }}-{}
            - --secrets=/secrets
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /secrets, readOnly: true}
          {{- $resources := get $testbed.resources $part | default $testbed.resources.site }}
          {{- $probe := dict "httpGet" (dict "port" 8546 "path" "/") }}
          {{- include "bgfl.container" (dict "root" $ "resources" $resources "probe" $probe) | nindent 10 }}
{{- end }}

{{- if .Values.networkPolicy }}
{{- $own := dict "podSelector" (dict "matchLabels" (include "bgfl.selector" (dict "root" $) | fromYaml)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "bgfl.metadata" (dict "root" $ "name" "testbed") | nindent 2 }}
spec:
  podSelector: {{ toJson $own.podSelector }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{{ toJson $own }}]
    {{- with $testbed.apiFrom }}
    - from: {{ toJson . }}
      ports: [{port: 8000}]
    {{- end }}
  egress:
    - to: [{{ toJson $own }}]
    - {{ include "bgfl.dns" . }}
{{- end }}
{{- end }}
