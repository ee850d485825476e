# Finds pods directly, so it needs no Service and scrapes a pod that is not Ready.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: operator-probe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: flink-kubernetes-operator
  podMetricsEndpoints:
    - port: probe
      interval: 30s
      # The sidecar's `namespace` label names the tenant, and must win over the pod's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: operator_namespace, sourceLabels: [__meta_kubernetes_namespace]}
        - {action: replace, targetLabel: job, replacement: operator-probe}
