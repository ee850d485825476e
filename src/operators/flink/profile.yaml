# What the Flink Kubernetes Operator needs, by version and configuration. Any --config file has this form.
versions: {oldest: "1.8", newest: "1.16"}
operator: {serviceAccount: flink-operator}

# The defaults; --operator-config sets them from the operator's own keys.
switches:
  snapshots: true # kubernetes.operator.snapshot.resource.enabled
  ingress: true # kubernetes.operator.ingress.manage
  resource-view: false # kubernetes.operator.cluster.resource-view.refresh-interval

webhook:
  names: [mutationwebhook.flink.apache.org, validationwebhook.flink.apache.org]
  service: flink-operator-webhook-service
  address: 127.0.0.1:9443
  plural: flinkdeployments
  object:
    apiVersion: flink.apache.org/v1beta1
    kind: FlinkDeployment
    metadata:
      generateName: operator-probe-
      # The webhook admits a canary whatever the operator's defaults and validators are.
      labels: {flink.apache.org/canary: "true"}
    spec:
      image: flink
      flinkVersion: v1_18
      serviceAccount: flink
      flinkConfiguration: {}
      jobManager: {resource: {cpu: 1, memory: 1024m}}
      taskManager: {resource: {cpu: 1, memory: 1024m}}

watches:
  - resource: flinkdeployments.flink.apache.org
    finalizer: flinkdeployments.flink.apache.org/finalizer
    why: the operator follows its own resources
    without: &blind it cannot start, and if already running it goes blind within 10 minutes
  - resource: flinksessionjobs.flink.apache.org
    finalizer: flinksessionjobs.flink.apache.org/finalizer
    why: the operator follows its own resources
    without: *blind
  - resource: deployments.apps
    labelSelector: component=jobmanager
    why: the operator follows JobManagers
    without: *blind
  - resource: flinkstatesnapshots.flink.apache.org
    finalizer: flinkstatesnapshots.flink.apache.org/finalizer
    reconciledWhen: [snapshots]
    since: "1.10"
    provided: snapshot-crd
    why: the operator follows snapshots once it has found their CRD, used or not
    without: *blind
  - resource: ingresses.networking.k8s.io
    labelSelector: component=ingress
    since: "1.13"
    when: [ingress]
    why: the operator follows Ingresses, used or not
    without: *blind
  - resource: flinkbluegreendeployments.flink.apache.org
    writesStatus: true
    since: "1.14"
    why: the operator follows blue/green deployments, used or not
    without: *blind

# What only some jobs use. `doctor` reads from each job's spec which of these it does.
jobFeatures:
  blue-green: blue/green deployments
  canary: canary resources
  ingress: jobs with an Ingress
  kerberos: jobs with a Kerberos keytab
  kubernetes-ha: jobs with Kubernetes HA
  node-address: jobs with a NodePort or LoadBalancer REST Service
  reactive: standalone jobs in reactive mode

requirements:
  # Every job. The operator starts without these.
  - verbs: [patch]
    resources: &jobs [flinkdeployments.flink.apache.org, flinksessionjobs.flink.apache.org]
    since: "1.13"
    either: finalizer
    startup: false
    why: &finalizer adds and removes its finalizer
    without: &untouched new objects get no status and no event, and deletions hang
  - verbs: [update]
    resources: *jobs
    until: "1.12"
    either: finalizer
    startup: false
    why: *finalizer
    without: *untouched
  - verbs: [update]
    resources: [flinkdeployments.flink.apache.org/status, flinksessionjobs.flink.apache.org/status]
    startup: false
    why: records the status before each step
    without: nothing is deployed, and no error is recorded
  - verbs: [get]
    resources: *jobs
    startup: false
    why: reads an object again after a conflict
    without: a reconciliation fails whenever a write conflicts
  - verbs: [create, delete]
    resources: [deployments.apps]
    startup: false
    why: creates and removes JobManagers
    without: deploys or upgrades fail, and deletions hang
  - verbs: [get, create, update]
    resources: [services, configmaps]
    startup: false
    why: creates each cluster's Services and configuration, and replaces leftovers
    without: deploys fail
  - verbs: [list]
    resources: [pods]
    startup: false
    why: looks for container errors while a JobManager starts
    without: each such reconciliation fails
  - verbs: [get]
    resources: [events]
    startup: false
    why: looks for an earlier event before it emits one
    without: deploys and clean-up fail, since both emit an event first
  - verbs: [list]
    resources: [events]
    since: "1.12"
    startup: false
    why: looks for volume errors while a JobManager starts
    without: each such reconciliation fails
  - verbs: [create, update]
    resources: [events]
    until: "1.8"
    startup: false
    why: reports what it does
    without: reconciliations fail
  - verbs: [create, update]
    resources: [events]
    since: "1.9"
    level: optional
    why: reports what it does
    without: jobs run, but `kubectl describe` shows no events

  # Leader election. The operator checks for `update` at start and then renews by `patch`.
  - verbs: [create]
    resources: [leases.coordination.k8s.io]
    scope: own
    when: [leader-election]
    startup: true
    why: &election elects a leader
    without: &leaderless it cannot start, or every replica stays a standby
  - verbs: [get, update, patch]
    resources: [leases.coordination.k8s.io]
    names: [$lease]
    scope: own
    when: [leader-election]
    startup: true
    why: *election
    without: *leaderless
  - verbs: [get, create, update]
    resources: [leases.coordination.k8s.io]
    names: [$lease]
    scope: own
    until: "1.9"
    when: [leader-election]
    inOneRule: true
    why: looks at start for one rule that names leases and holds all three verbs
    without: it cannot start

  # Snapshots.
  - verbs: [list]
    resources: &snapshots [flinkstatesnapshots.flink.apache.org]
    scope: own
    since: "1.10"
    level: extra
    decides: snapshot-crd
    why: &crdtest tests at start, in its own namespace, whether the snapshot CRD is installed
    without: &nosnapshots it ignores FlinkStateSnapshots
  - verbs: [list]
    resources: *snapshots
    scope: own
    since: "1.10"
    when: [snapshots]
    level: optional
    why: *crdtest
    without: *nosnapshots
  - verbs: [get, create, delete]
    resources: *snapshots
    since: "1.10"
    when: [snapshots]
    provided: snapshot-crd
    level: optional
    why: records savepoints and checkpoints, and prunes old ones
    without: savepoint upgrades and periodic snapshots fail
  - verbs: [patch]
    resources: *snapshots
    since: "1.13"
    either: snapshot-finalizer
    when: [snapshots]
    provided: snapshot-crd
    level: optional
    why: *finalizer
    without: &unprocessed snapshots are never processed
  - verbs: [update]
    resources: *snapshots
    since: "1.10"
    until: "1.12"
    either: snapshot-finalizer
    when: [snapshots]
    provided: snapshot-crd
    level: optional
    why: *finalizer
    without: *unprocessed
  - verbs: [patch]
    resources: [flinkstatesnapshots.flink.apache.org/status]
    since: "1.10"
    when: [snapshots]
    provided: snapshot-crd
    level: optional
    why: records a snapshot's state
    without: *unprocessed

  # Only some jobs.
  - verbs: [get]
    resources: [flinkbluegreendeployments.flink.apache.org]
    since: "1.14"
    level: optional
    usedBy: [blue-green]
    why: &bluegreen runs blue/green deployments
    without: &nobluegreen those fail
  - verbs: [update, patch]
    resources: [flinkbluegreendeployments.flink.apache.org/status]
    since: "1.14"
    level: optional
    usedBy: [blue-green]
    why: *bluegreen
    without: *nobluegreen
  - verbs: [create, update, delete]
    resources: [flinkdeployments.flink.apache.org]
    since: "1.14"
    level: optional
    usedBy: [blue-green]
    why: *bluegreen
    without: *nobluegreen
  - verbs: [update]
    resources: *jobs
    level: optional
    usedBy: [canary]
    why: exercises canary resources
    without: a canary fails the operator's own health check
  - verbs: [get, create, update]
    resources: [ingresses.networking.k8s.io]
    when: [ingress]
    level: optional
    usedBy: [ingress]
    why: &ingress manages the Ingress of a job with spec.ingress
    without: &some those jobs fail to deploy
  - verbs: [delete]
    resources: [ingresses.networking.k8s.io]
    since: "1.13"
    when: [ingress]
    level: optional
    why: *ingress
    without: *some
  - verbs: [list, deletecollection]
    resources: [configmaps]
    level: optional
    usedBy: [kubernetes-ha]
    why: reads and removes the metadata of jobs with Kubernetes HA
    without: those jobs never start, and their upgrades and deletions hang
  - verbs: [create]
    resources: [secrets]
    level: optional
    usedBy: [kerberos]
    why: &keytab stores the keytab of a job that uses Kerberos
    without: *some
  - verbs: [get, update] # only to replace a Secret that is left over
    resources: [secrets]
    level: optional
    why: *keytab
    without: *some
  - verbs: [get]
    resources: [deployments.apps]
    level: optional
    usedBy: [reactive]
    why: &reactive scales standalone jobs in reactive mode
    without: &noscale scaling them fails
  - verbs: [get, update]
    resources: [deployments.apps/scale]
    level: optional
    usedBy: [reactive]
    why: *reactive
    without: *noscale
  - verbs: [patch]
    resources: [deployments.apps]
    level: optional
    why: &graceful stops a JobManager before it deletes the cluster
    without: &abrupt the cluster is deleted in one step
  - verbs: [watch]
    resources: [pods]
    level: optional
    why: *graceful
    without: *abrupt
  - verbs: [list]
    resources: [nodes]
    scope: cluster
    when: [resource-view]
    level: optional
    why: &capacity checks the cluster's capacity before it scales up
    without: &nocapacity that check is skipped
  - verbs: [get]
    resources: [nodes.metrics.k8s.io]
    scope: cluster
    when: [resource-view]
    level: optional
    why: *capacity
    without: *nocapacity
  - verbs: [get]
    resources: [configmaps]
    names: [cluster-autoscaler-status]
    namespaces: [kube-system]
    when: [resource-view]
    level: optional
    why: *capacity
    without: *nocapacity

  # Never a finding of the sidecar: the stock chart withholds the first, and no review can tell whether the others are enforced.
  - verbs: [list]
    resources: [nodes]
    scope: cluster
    level: extra
    usedBy: [node-address]
    why: finds the address of a NodePort or LoadBalancer REST Service
    without: *some
  - verbs: [update]
    resources: [flinkdeployments.flink.apache.org/finalizers, deployments.apps/finalizers]
    level: extra
    why: &owners sets owner references where OwnerReferencesPermissionEnforcement is on, as in OpenShift
    without: &noowners deploys fail there
  - verbs: [update]
    resources: [flinkbluegreendeployments.flink.apache.org/finalizers]
    since: "1.14"
    level: extra
    why: *owners
    without: *noowners
