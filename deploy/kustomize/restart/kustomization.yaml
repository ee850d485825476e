# Sends the operator's liveness probe through the sidecar, which asks for a restart only if it would help and is safe.
# The price: a sidecar that stays down restarts the operator too. List it after `sidecar`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: test, path: /spec/template/spec/containers/-1/name, value: probe}
      - op: add
        path: /spec/template/spec/containers/0/livenessProbe
        value:
          # A number, because a port's name is looked up in the probed container only.
          httpGet: {path: /livez/operator, port: 8086}
          # The sidecar needs 10 to 12 s to call the operator down, and this adds 12 to 16. The chart takes 21 to 31.
          periodSeconds: 4
          timeoutSeconds: 3
          failureThreshold: 4
          # The probe passes while the operator starts, so it needs no startup probe. A stall or a closed port fails
          # it for 45 s at most, which is over before it could end a second container.
          initialDelaySeconds: 30
