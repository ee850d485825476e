apiVersion: v1
kind: ServiceAccount
metadata: {name: flink-operator, namespace: {{ .Release.Namespace }}}
{{- range append .Values.watchNamespaces .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: flink-operator, namespace: {{ . }}}
rules:
  - {apiGroups: ["", apps, coordination.k8s.io, flink.apache.org, networking.k8s.io], resources: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: flink-operator-role-binding, namespace: {{ . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flink-operator}
subjects:
  - {kind: ServiceAccount, name: flink-operator, namespace: {{ $.Release.Namespace }}}
{{- end }}
