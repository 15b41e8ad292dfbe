{{/* What every pod of the chart has in common. `part` is chain, publisher, site-N, or site. */}}

{{- define "bgfl.selector" -}}
app.kubernetes.io/name: bgfl
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .part }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "bgfl.metadata" -}}
name: {{ .root.Release.Name }}-{{ .name | default .part }}
labels:
  {{- include "bgfl.selector" . | nindent 2 }}
{{- end }}

{{/* It ends within the pod's spec, which the caller continues with `volumes` and `containers`. */}}
{{- define "bgfl.statefulSet" -}}
{{- $values := .root.Values -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "bgfl.metadata" . | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ .root.Release.Name }}-{{ .part }}
  # Otherwise a pod that never became ready would not be replaced by the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "bgfl.selector" . | nindent 6 }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.class }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ $values.storage.size | quote }}
  template:
    metadata:
      labels:
        {{- include "bgfl.selector" . | nindent 8 }}
      annotations: {{ toJson (.annotations | default dict) }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $values.imagePullSecrets }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* `probe` is how to ask whether it is alive. A start may take an hour, to replay a long chain. */}}
{{- define "bgfl.container" -}}
image: {{ .root.Values.image | quote }}
imagePullPolicy: {{ .root.Values.imagePullPolicy }}
resources: {{ toJson .resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
startupProbe: {{ toJson (merge (dict "periodSeconds" 3 "failureThreshold" 1200) .probe) }}
readinessProbe: {{ toJson (merge (dict "periodSeconds" 10 "timeoutSeconds" 5) .probe) }}
livenessProbe: {{ toJson (merge (dict "periodSeconds" 30 "timeoutSeconds" 10 "failureThreshold" 20) .probe) }}
{{- end }}

{{- define "bgfl.dns" -}}
ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
