{{- if eq .Values.mode "site" }}
{{- $site := .Values.site }}
{{- $this := dict "root" $ "part" "site" }}
{{- if not $site.settings.datasets }}
{{- fail "site.settings.datasets must name the data that the site offers" }}
{{- end }}
{{- $connection := required "give the connection file: --set-file site.connection=consortium.json" $site.connection }}
{{- $closed := hasKey (mustFromJson $connection) "relay" | ternary "relay" "" }}
{{- $endpoint := empty $site.host | ternary $closed (printf "http://%s:7000" $site.host) }}
{{- $fixed := dict "key" "/key/key.json" "host" "0.0.0.0" "port" 7000 "endpoint" $endpoint }}
{{- $folders := dict "folder" "/data/node" "ipfs_folder" "/data/ipfs" "copy_folder" "/data/copy" }}
{{- $file := toToml (merge $fixed $folders $site.settings) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bgfl.metadata" $this | nindent 2 }}
data:
  site.toml: {{ toJson $file }}
  consortium.json: {{ toJson $connection }}
{{- if $site.host }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "bgfl.metadata" $this | nindent 2 }}
  annotations: {{ toJson $site.service.annotations }}
spec:
  type: {{ $site.service.type }}
  {{- if eq $site.service.type "LoadBalancer" }}
  # Keeps callers' addresses, which the network policy goes by.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "bgfl.selector" $this | nindent 4 }}
  ports:
    - {name: swarm, port: 4001}
    - {name: node, port: 7000}
{{- end }}
---
{{- /* The site follows its files as they change. Only a new endpoint takes a restart. */}}
{{ include "bgfl.statefulSet" (merge (dict "annotations" (dict "bgfl/endpoint" $endpoint)) $this) }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: site, configMap: {name: {{ .Release.Name }}-site}}
        - name: key
          secret:
            secretName: {{ required "site.keySecret must name a Secret with key.json and password" $site.keySecret | quote }}
            defaultMode: 0440
        - name: datasets
          persistentVolumeClaim:
            claimName: {{ required "site.dataClaim must name the claim that holds the data" $site.dataClaim | quote }}
            readOnly: true
      containers:
        - name: site
          args: [site, /site/site.toml]
          # So that `kubectl exec ... -- bgfl doctor` finds the site's files.
          workingDir: /site
          env:
            - {name: BGFL_KEY, value: /key/key.json}
            - {name: BGFL_PASSWORD_FILE, value: /key/password}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: site, mountPath: /site, readOnly: true}
            - {name: key, mountPath: /key, readOnly: true}
            - {name: datasets, mountPath: /datasets, readOnly: true}
          {{- $probe := dict "tcpSocket" (dict "port" 7000) }}
          {{- include "bgfl.container" (dict "root" $ "resources" $site.resources "probe" $probe) | nindent 10 }}

{{- if .Values.networkPolicy }}
{{- $others := $site.consortiumPeers }}
{{- range $site.consortiumCidrs }}
{{- $others = append $others (dict "ipBlock" (dict "cidr" .)) }}
{{- end }}
{{- if not $others }}
{{- fail "site.consortiumCidrs must say where the chain and the other sites are, or else set networkPolicy=false" }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "bgfl.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "bgfl.selector" $this | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if $site.host }}
  ingress:
    - from: {{ toJson $others }}
      ports: [{port: 4001}, {port: 7000}]
  {{- end }}
  egress:
    - to: {{ toJson $others }}
    - {{ include "bgfl.dns" . }}
{{- end }}
{{- end }}
