watchNamespaces: []
# Watched, but given no Role.
unboundNamespaces: []
nameOverride: flink-kubernetes-operator
webhook:
  create: true
operatorPod:
  env: []
  sidecarContainers: []
