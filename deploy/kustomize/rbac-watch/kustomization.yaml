# Lets the operator's account read all RBAC objects, so that the sidecar sees a change at once, not at its next review.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
replacements:
  - source: {kind: Deployment, fieldPath: spec.template.spec.serviceAccountName}
    targets:
      - select: &binding {kind: ClusterRoleBinding, name: "operator-probe-rbac-watch:NAMESPACE"}
        fieldPaths: [subjects.0.name]
  - source: {kind: Deployment, fieldPath: metadata.namespace}
    targets:
      - select: *binding
        fieldPaths: [subjects.0.namespace]
      # The names end in the namespace, so that two operators in one cluster do not share these objects.
      - select: *binding
        fieldPaths: [metadata.name, roleRef.name]
        options: {delimiter: ":", index: 1}
      - select: {kind: ClusterRole, name: "operator-probe-rbac-watch:NAMESPACE"}
        fieldPaths: [metadata.name]
        options: {delimiter: ":", index: 1}
