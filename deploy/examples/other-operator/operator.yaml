# The made-up operator that profile.yaml describes. `probe gen-rbac` prints its Roles.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: widget-controller-manager
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-controller-manager
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: widget-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: widget-operator}
    spec:
      serviceAccountName: widget-controller-manager
      containers:
        - name: manager
          image: registry.example.com/widget-operator:1.0.0
          args: [--leader-elect, "--health-probe-bind-address=:8081"]
      volumes: []
