{{- if eq .Values.mode "site" }}
{{- $site := .Values.site }}
{{- $this := dict "root" $ "part" "site" }}
{{- if not $site.settings.datasets }}
{{- fail "site.settings.datasets must name the data that the site offers" }}
{{- end }}
{{- $endpoint := and $site.host (printf "http://%s:7000" $site.host) }}
{{- $fixed := dict "key" "/key/key.json" "folder" "/data/node" "host" "0.0.0.0" "port" 7000 "endpoint" $endpoint }}
{{- $file := toToml (merge $fixed $site.settings) }}
{{- $connection := required "give the connection file: --set-file site.connection=consortium.json" $site.connection }}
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
{{ include "bgfl.statefulSet" (merge (dict "annotations" (dict "checksum/files" (sha256sum (print $file $connection)))) $this) }}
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
        {{- $ipfs := list "consortium" "ipfs" "--consortium=/site/consortium.json" "--key=/key/key.json" "--host=0.0.0.0" }}
        {{- range $name, $args := dict "ipfs" $ipfs "node" (list "node" "/site/site.toml") }}
        - name: {{ $name }}
          args: {{ toJson $args }}
          env: [{name: BGFL_PASSWORD_FILE, value: /key/password}]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: site, mountPath: /site, readOnly: true}
            - {name: key, mountPath: /key, readOnly: true}
            {{- if eq $name "node" }}
            - {name: datasets, mountPath: /datasets, readOnly: true}
            {{- end }}
          {{- $probe := dict "tcpSocket" (dict "port" (eq $name "node" | ternary 7000 4001)) }}
          {{- include "bgfl.container" (dict "root" $ "resources" (get $site.resources $name) "probe" $probe) | nindent 10 }}
        {{- end }}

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
