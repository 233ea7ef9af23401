# What `make images REGISTRY=… TAG=…` pushed.
images:
  registry: ""
  tag: dev
  # The name of a Secret with that registry's login, in the release's namespace.
  # Sandboxes' pods take theirs from settings.kubernetes.registries.
  pullSecret: ""

# The name of a Secret with the keys database-url, s3-access-key-id and
# s3-secret-access-key. Settings can name any other key of it, as
# file:/etc/glovebox/secrets/KEY. Only control has it.
secret: glovebox

# Glovebox's own settings, as docs/settings.md describes them. The chart adds those
# that follow from its layout: addresses, certificates, the nodes and the database.
settings:
  deployment_mode: production
  auth_mode: token
  # The image of the built-in classes, with its digest.
  image: ""
  artifacts:
    s3:
      endpoint: ""
      bucket: ""
  capacity:
    sandboxes: 1000
  kubernetes:
    runtime_class: kata-vm-isolation

# The namespace that the chart makes for sandboxes. Empty means RELEASE-sandboxes.
sandboxNamespace: ""

# The name of a Secret for the traffic between control and the nodes, with the keys
# ca.crt, control.crt, control.key, node.crt, node.key and credential. If it is
# empty the chart makes one, which `helm template` can't keep from run to run.
internalSecret: ""

control:
  replicas: 2
  # The name of a TLS Secret for the API. Without one it is plain HTTP, for an ingress to encrypt.
  tlsSecret: ""
  # The name of a ConfigMap of more authorities to trust, for a private registry.
  authorities: ""
  # Who may reach the API, as a NetworkPolicy's peers. Empty means anyone.
  allowFrom: []
  serviceAccountAnnotations: {}
  env: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

node:
  replicas: 2
  reaperInterval: 60s
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []
