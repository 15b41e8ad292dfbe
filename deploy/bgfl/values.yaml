# "testbed" is a whole consortium in one namespace. "site" is one organisation's node and Kubo.
mode: testbed

# Built from the repository's Dockerfile, and pushed where the cluster can pull it.
image: bgfl:latest
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Each pod has one volume of its own. An empty class is the cluster's default.
storage:
  size: 10Gi
  class: ""

nodeSelector: {}
tolerations: []
networkPolicy: true

testbed:
  sites: 3
  nodesPerSite: 3
  # A Secret with 32 or more random characters under each of chain, publisher, site-1 and so on. Without one, the
  # chart makes it. Tools that render with `helm template` need one, or each rendering would change the keys.
  existingSecret: ""
  # Who may reach the API, as a NetworkPolicy's `from` list. `kubectl port-forward` needs no entry.
  apiFrom: []
  resources:
    chain:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 2Gi}
    publisher:
      requests: {cpu: 100m, memory: 768Mi}
      limits: {memory: 3Gi}
    site:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 4Gi}

site:
  # The name or address on the site's card, at which the others reach the Service. Empty: no open port.
  host: ""
  # A Secret that holds key.json and password.
  keySecret: ""
  # The connection file, as it is once the site has been admitted: --set-file site.connection=consortium.json
  connection: ""
  # An existing claim, mounted read-only at /datasets.
  dataClaim: ""
  # The rest of the site file: datasets, trust, position and compute.
  settings: {}
  service:
    type: LoadBalancer
    annotations: {}
  # Where the consortium's host is, and any sites with open ports. The site talks to nothing else but the cluster's DNS.
  consortiumCidrs: []
  # The same for those within this cluster, as a NetworkPolicy's list of peers.
  consortiumPeers: []
  resources:
    requests: {cpu: 500m, memory: 1536Mi}
    limits: {memory: 10Gi}
