# Places a FlinkDeployment in one member cluster, and moves it once interpreter.yaml has long called it unhealthy.
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata:
  name: operator-probe-flink-failover
spec:
  # Only resources that ask for it by this label. Without the selector, every FlinkDeployment would be propagated.
  resourceSelectors:
    - apiVersion: flink.apache.org/v1beta1
      kind: FlinkDeployment
      labelSelector:
        matchLabels:
          operator-probe/failover: "true"
  # A resource that another policy has placed stays with that policy.
  preemption: Never
  # Karmada requires it for failover. It knows no dependencies of a FlinkDeployment, so nothing else is propagated.
  propagateDeps: true
  placement:
    # Exactly one cluster, or the job would run in each. Add a clusterAffinity to limit the choice.
    spreadConstraints:
      - spreadByField: cluster
        minGroups: 1
        maxGroups: 1
  failover:
    application:
      decisionConditions:
        # A job that is starting counts as unhealthy. Keep this above the sidecar's --deadline (600 s by default).
        tolerationSeconds: 900
      # Delete the old copy before making the new one. With the default, Gracefully, both could write to one sink.
      purgeMode: Directly
