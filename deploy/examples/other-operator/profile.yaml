# A made-up operator in the shape that Kubebuilder scaffolds: it turns each Widget into a Deployment.
#
#   probe gen-rbac --config profile.yaml -n team-a --operator-namespace widget-system
#   probe serve --config profile.yaml -n team-a
operator:
  serviceAccount: widget-controller-manager
  health: http://127.0.0.1:8081/healthz # --health-probe-bind-address
  lease: widgets.example.com # LeaderElectionID

watches:
  - resource: widgets.example.com
    # Name a finalizer only if the operator adds it to every object, before anything that can fail.
    finalizer: example.com/cleanup
    why: the operator follows its own resources
    without: its caches never sync
  - resource: deployments.apps
    why: the operator follows the Deployments that it owns
    without: its caches never sync

requirements:
  - verbs: [get, update]
    resources: [widgets.example.com, widgets.example.com/status]
    startup: false
    why: adds its finalizer and records the status
    without: Widgets are never reconciled, and deletions hang
  - verbs: [create, update, delete]
    resources: [deployments.apps]
    startup: false
    why: runs each Widget
    without: nothing is deployed
  - verbs: [get, create, update]
    resources: [leases.coordination.k8s.io]
    scope: own
    why: elects a leader
    without: every replica stays a standby
  - verbs: [create, patch]
    resources: [events]
    level: optional
    why: reports what it does
    without: "`kubectl describe` shows no events"
