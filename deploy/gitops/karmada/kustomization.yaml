# Lets Karmada move a FlinkDeployment that fails because of its cluster. Apply it to Karmada's own API server:
#
#   kubectl --context karmada-apiserver apply -k deploy/gitops/karmada
#
# The verdicts come from `probe serve --publish` in each member cluster.
#
# Before you delete this, take `failover` out of the policy. Bindings outlive their policy, and Karmada's built-in
# script would then move stateful jobs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - interpreter.yaml
  - policy.yaml
