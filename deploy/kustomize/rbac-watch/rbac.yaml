# The words in capitals are filled in from the operator's Deployment.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operator-probe-rbac-watch:NAMESPACE
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: operator-probe-rbac-watch:NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: operator-probe-rbac-watch:NAMESPACE
subjects:
  - {kind: ServiceAccount, name: ACCOUNT, namespace: NAMESPACE}
