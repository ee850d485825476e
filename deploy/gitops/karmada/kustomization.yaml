# Lets Karmada move a FlinkDeployment that fails because of its cluster. Apply it to Karmada's own API server:
#
#   kubectl --context karmada-apiserver apply -k deploy/gitops/karmada
#
# The verdicts come from `probe serve --publish` in each member cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - interpreter.yaml
  - policy.yaml
