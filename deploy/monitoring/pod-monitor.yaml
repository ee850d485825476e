# Finds pods directly, so it needs no Service and scrapes a pod that is not Ready.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: operator-probe
spec:
  # For operators in several namespaces, list them all:
  # namespaceSelector: {matchNames: [flink-system, kafka]}

  # A pod's labels depend on its operator and chart. So we look for the container `probe` with the port `probe`.
  selector: {}
  podMetricsEndpoints:
    - port: probe
      interval: 30s
      # The sidecar's `namespace` label names the tenant, and must win over the pod's.
      honorLabels: true
      relabelings:
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_container_name], regex: probe}
        - {action: replace, targetLabel: operator_namespace, sourceLabels: [__meta_kubernetes_namespace]}
        # This tells two operators in one namespace apart. A ReplicaSet's name is its Deployment's, plus a hash.
        - action: replace
          targetLabel: operator_deployment
          sourceLabels: [__meta_kubernetes_pod_controller_kind, __meta_kubernetes_pod_controller_name]
          regex: ReplicaSet;(.+)-[^-]+
        - {action: replace, targetLabel: job, replacement: operator-probe}
