# The sidecar beside an operator that is not Flink. Put your own manifests in place of operator.yaml.
# If that pod also serves a webhook, set publishNotReadyAddresses on its Service, as ../../kustomize/sidecar does.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: widget-system
resources:
  - operator.yaml
components:
  - ../../kustomize/container
images:
  - {name: operator-probe, newName: registry.example.com/operator-probe, newTag: 0.1.0}
# The generated name ends in a hash, so a changed profile rolls the pod.
configMapGenerator:
  - name: probe-profile
    files: [profile.yaml]
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/-1/env
        value:
          - {name: PROBE_CONFIG, value: /etc/probe/profile.yaml}
          - {name: PROBE_NAMESPACE, value: "team-a,team-b"}
      - op: add
        path: /spec/template/spec/containers/-1/volumeMounts
        value: [{name: probe-profile, mountPath: /etc/probe, readOnly: true}]
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: probe-profile, configMap: {name: probe-profile}}
