# Adds the checks in checks.yaml to each Flux Kustomization and HelmRelease of the build that lists this component.
# They do nothing where there is no Flink resource, so none has to opt in. To leave one as it is, give it the label
# `operator-probe/health-checks: disabled`.
#
# These are replacements because a patch would overwrite the whole list. Checks for other kinds stay. One for a Flink
# kind is replaced, since Flux refuses two for one kind.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [checks.yaml]
replacements:
  - source: {kind: FlinkHealthChecks, fieldPath: "healthCheckExprs.[kind=FlinkDeployment]"}
    targets:
      - select: &kustomizations
          group: kustomize.toolkit.fluxcd.io
          version: v1
          kind: Kustomization
          labelSelector: operator-probe/health-checks!=disabled
        fieldPaths: ["spec.healthCheckExprs.[kind=FlinkDeployment]"]
        options: {create: true}
      - select: &releases
          group: helm.toolkit.fluxcd.io
          version: v2
          kind: HelmRelease
          labelSelector: operator-probe/health-checks!=disabled
        fieldPaths: ["spec.healthCheckExprs.[kind=FlinkDeployment]"]
        options: {create: true}
  - source: {kind: FlinkHealthChecks, fieldPath: "healthCheckExprs.[kind=FlinkSessionJob]"}
    targets:
      - {select: *kustomizations, fieldPaths: ["spec.healthCheckExprs.[kind=FlinkSessionJob]"], options: {create: true}}
      - {select: *releases, fieldPaths: ["spec.healthCheckExprs.[kind=FlinkSessionJob]"], options: {create: true}}
  - source: {kind: FlinkHealthChecks, fieldPath: "healthCheckExprs.[kind=FlinkBlueGreenDeployment]"}
    targets:
      - {select: *kustomizations, fieldPaths: ["spec.healthCheckExprs.[kind=FlinkBlueGreenDeployment]"], options: {create: true}}
      - {select: *releases, fieldPaths: ["spec.healthCheckExprs.[kind=FlinkBlueGreenDeployment]"], options: {create: true}}
  - source: {kind: FlinkHealthChecks, fieldPath: "healthCheckExprs.[kind=FlinkStateSnapshot]"}
    targets:
      - {select: *kustomizations, fieldPaths: ["spec.healthCheckExprs.[kind=FlinkStateSnapshot]"], options: {create: true}}
      - {select: *releases, fieldPaths: ["spec.healthCheckExprs.[kind=FlinkStateSnapshot]"], options: {create: true}}
# Drops checks.yaml from the output. Unlike `patches`, this runs after the replacements.
transformers:
  - |
    apiVersion: builtin
    kind: PatchTransformer
    metadata: {name: drop-flink-health-checks}
    patch: |
      {$patch: delete, apiVersion: operator-probe/v1, kind: FlinkHealthChecks, metadata: {name: flink-health-checks}}
