watchNamespaces: []
# Watched, but given no Role.
unboundNamespaces: []
nameOverride: flink-kubernetes-operator
# Without it, the operator has no probes.
operatorHealth:
  port: 8085
webhook:
  create: true
operatorPod:
  env: []
  sidecarContainers: []
