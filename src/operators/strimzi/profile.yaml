# What Strimzi's cluster operator needs. What every Kafka cluster takes is required, and the rest is optional.
versions: {oldest: "1.2", newest: "1.2"}
operator:
  serviceAccount: strimzi-cluster-operator
  # The port is fixed, and a request for a path that it does not know is never answered.
  health: http://127.0.0.1:8080/healthy
  # After a failed attempt it tries again only at its next periodic pass, by default within 2 minutes.
  stallAfter: 3m
  bindsClusterRoles:
    strimzi-kafka-broker: Kafka clusters with rack awareness or a NodePort listener fail
    strimzi-kafka-client: Connect, MirrorMaker 2 and Bridge clusters with rack awareness fail

# The defaults; the operator's variables set them.
switches:
  all-controllers: true # off with STRIMZI_POD_SET_RECONCILIATION_ONLY
  network-policies: true # STRIMZI_NETWORK_POLICY_GENERATION
  disruption-budgets: true # STRIMZI_POD_DISRUPTION_BUDGET_GENERATION

# The operator watches nine kinds. We keep a watch on one of each of its API groups, and review the rest.
watches:
  - resource: kafkas.kafka.strimzi.io
    # Only a Kafka gets a status before the operator waits for anything. A paused one gets a status too.
    writesStatus: true
    reconciledWhen: [all-controllers]
    why: &follows the operator follows its own resources, used or not
    without: &blind it exits at its next start, and misses changes once its open watch ends
  - resource: strimzipodsets.core.strimzi.io
    why: &podsets the StrimziPodSet controller follows these
    without: &nopods after its next start it creates and replaces no pod, while its own probes pass

requirements:
  # To start.
  - verbs: [list, watch]
    resources: [kafkaconnects.kafka.strimzi.io, kafkamirrormaker2s.kafka.strimzi.io]
    why: *follows
    without: *blind
  - verbs: [watch]
    resources:
      - kafkanodepools.kafka.strimzi.io
      - kafkaconnectors.kafka.strimzi.io
      - kafkabridges.kafka.strimzi.io
      - kafkarebalances.kafka.strimzi.io
    when: [all-controllers]
    why: *follows
    without: *blind
  - verbs: [list, watch]
    resources: [pods]
    why: *podsets
    without: *nopods
  - verbs: [create]
    resources: [leases.coordination.k8s.io]
    scope: lease
    when: [leader-election]
    why: &election elects a leader
    without: &leaderless the leader exits, or every replica stays a standby, while its own probes pass
  - verbs: [get, patch]
    resources: [leases.coordination.k8s.io]
    names: [$lease]
    scope: lease
    when: [leader-election]
    why: *election
    without: *leaderless

  # Every Kafka cluster. The operator starts without these.
  - verbs: [get, create, patch, delete]
    resources: [pods]
    startup: false
    why: creates and rolls the pods of each cluster
    without: a pod that is lost is not replaced, and rolling updates fail
  - verbs: [get]
    resources: [strimzipodsets.core.strimzi.io]
    startup: false
    why: &ready records which pods are ready
    without: &notready no cluster becomes ready
  - verbs: [update]
    resources: [strimzipodsets.core.strimzi.io/status]
    startup: false
    why: *ready
    without: *notready
  - verbs: [get]
    resources: [kafkas.kafka.strimzi.io, kafkanodepools.kafka.strimzi.io]
    when: [all-controllers]
    startup: false
    why: &reads reads a cluster's resources at each reconciliation
    without: &fails every reconciliation of a Kafka fails
  - verbs: [list]
    resources: [kafkanodepools.kafka.strimzi.io]
    when: [all-controllers]
    startup: false
    why: *reads
    without: *fails
  - verbs: [update]
    resources: [kafkas.kafka.strimzi.io/status, kafkanodepools.kafka.strimzi.io/status]
    when: [all-controllers]
    startup: false
    why: records a cluster's state and its node IDs
    without: a new Kafka is not deployed, and no error is recorded
  - verbs: [create, update, delete]
    resources: [strimzipodsets.core.strimzi.io]
    when: [all-controllers]
    startup: false
    why: describes the pods of each node pool
    without: &stuck clusters cannot be created or changed
  - verbs: [get, list, watch, create, patch, delete] # it watches an object until its deletion has ended
    resources: [secrets, configmaps, services]
    when: [all-controllers]
    startup: false
    why: keeps each cluster's certificates, configuration and Services
    without: clusters cannot be created, changed or scaled down, or certificates are not renewed
  - verbs: [get, create, patch]
    resources: [serviceaccounts, persistentvolumeclaims]
    when: [all-controllers]
    startup: false
    why: keeps each cluster's account and volumes
    without: *stuck
  - verbs: [get]
    resources: [endpoints]
    when: [all-controllers]
    startup: false
    why: waits until a cluster's Services lead to its pods
    without: *notready
  - verbs: [get]
    resources: [deployments.apps, roles.rbac.authorization.k8s.io, rolebindings.rbac.authorization.k8s.io]
    when: [all-controllers]
    startup: false
    why: &leftovers looks for what a cluster no longer uses, even if it never did
    without: *fails
  - verbs: [list]
    resources: [persistentvolumeclaims, ingresses.networking.k8s.io]
    when: [all-controllers]
    startup: false
    why: *leftovers
    without: *fails
  - verbs: [list]
    resources: [routes.route.openshift.io]
    when: [all-controllers]
    ifServed: true
    startup: false
    why: *leftovers
    without: *fails
  - verbs: [get, create, patch]
    resources: [networkpolicies.networking.k8s.io]
    when: [all-controllers, network-policies]
    startup: false
    why: keeps a NetworkPolicy for each cluster
    without: *stuck
  - verbs: [get, create, patch]
    resources: [poddisruptionbudgets.policy]
    when: [all-controllers, disruption-budgets]
    startup: false
    why: keeps a PodDisruptionBudget for each cluster
    without: *stuck

  # Removing a part of a cluster. Kubernetes itself removes the parts of a cluster that is deleted.
  - verbs: [watch, delete]
    resources: [serviceaccounts, persistentvolumeclaims]
    when: [all-controllers]
    level: optional
    why: &removes removes what a cluster no longer uses
    without: &noremoval the reconciliation that should remove it fails
  - verbs: [watch, delete]
    resources: [networkpolicies.networking.k8s.io]
    when: [all-controllers, network-policies]
    level: optional
    why: *removes
    without: *noremoval
  - verbs: [watch, delete]
    resources: [poddisruptionbudgets.policy]
    when: [all-controllers, disruption-budgets]
    level: optional
    why: *removes
    without: *noremoval

  # The other kinds.
  - verbs: [list]
    resources: [kafkaconnectors.kafka.strimzi.io, kafkabridges.kafka.strimzi.io, kafkarebalances.kafka.strimzi.io]
    when: [all-controllers]
    level: optional
    why: &kinds runs Connect, MirrorMaker 2, Bridge, connectors and rebalances
    without: &those those fail
  - verbs: [get]
    resources: [kafkabridges.kafka.strimzi.io]
    when: [all-controllers]
    level: optional
    why: *kinds
    without: *those
  - verbs: [get, patch] # it removes the annotations that ask for an action
    resources:
      - kafkaconnects.kafka.strimzi.io
      - kafkaconnectors.kafka.strimzi.io
      - kafkamirrormaker2s.kafka.strimzi.io
      - kafkarebalances.kafka.strimzi.io
    when: [all-controllers]
    level: optional
    why: *kinds
    without: *those
  - verbs: [update]
    resources:
      - kafkaconnects.kafka.strimzi.io/status
      - kafkaconnectors.kafka.strimzi.io/status
      - kafkamirrormaker2s.kafka.strimzi.io/status
      - kafkabridges.kafka.strimzi.io/status
      - kafkarebalances.kafka.strimzi.io/status
    when: [all-controllers]
    level: optional
    why: *kinds
    without: *those
  - verbs: [create, delete]
    resources: [kafkarebalances.kafka.strimzi.io]
    when: [all-controllers]
    level: optional
    why: rebalances a cluster with autoRebalance when it is scaled
    without: scaling those fails
  - verbs: [watch, create, patch, delete]
    resources: [deployments.apps]
    when: [all-controllers]
    level: optional
    why: runs the entity operator, Cruise Control, Kafka Exporter and Bridge
    without: &some clusters that have them fail
  - verbs: [get, update]
    resources: [deployments.apps/scale]
    when: [all-controllers]
    level: optional
    why: scales a Bridge
    without: scaling it fails

  # Delegation. RBAC lets an account grant only what it holds itself.
  - verbs: [watch, create, patch, delete]
    resources: [roles.rbac.authorization.k8s.io, rolebindings.rbac.authorization.k8s.io]
    when: [all-controllers]
    level: optional
    why: gives the entity operator its Role
    without: &noentity clusters with an entity operator fail
  - verbs: [get, list, watch, create, update, patch]
    resources: [kafkatopics.kafka.strimzi.io, kafkausers.kafka.strimzi.io]
    when: [all-controllers]
    level: optional
    why: &delegates must hold what it grants to the entity operator
    without: *noentity
  - verbs: [delete]
    resources: [kafkatopics.kafka.strimzi.io]
    when: [all-controllers]
    level: optional
    why: *delegates
    without: *noentity
  - verbs: [get, update, patch]
    resources: [kafkatopics.kafka.strimzi.io/status, kafkausers.kafka.strimzi.io/status]
    when: [all-controllers]
    level: optional
    why: *delegates
    without: *noentity
  - verbs: [update]
    resources: [kafkatopics.kafka.strimzi.io/finalizers, kafkausers.kafka.strimzi.io/finalizers, secrets]
    when: [all-controllers]
    level: optional
    why: *delegates
    without: *noentity
  - verbs: [get, watch, create, patch, delete]
    resources: [clusterrolebindings.rbac.authorization.k8s.io]
    scope: cluster
    when: [all-controllers]
    level: optional
    why: lets a cluster's pods read their node
    without: &norack clusters with rack awareness or a NodePort listener fail
  - verbs: [get]
    resources: [nodes]
    scope: cluster
    when: [all-controllers]
    level: optional
    why: finds NodePort addresses, and must hold what it grants to a cluster's pods
    without: *norack

  # Other features.
  - verbs: [get, watch, create, patch, delete]
    resources: [ingresses.networking.k8s.io]
    when: [all-controllers]
    level: optional
    why: &listeners exposes listeners of that type
    without: *some
  - verbs: [get, watch, create, patch, delete]
    resources: [routes.route.openshift.io]
    when: [all-controllers]
    ifServed: true
    level: optional
    why: *listeners
    without: *some
  - verbs: [get, list, watch, create, patch, delete]
    resources: [tlsroutes.gateway.networking.k8s.io]
    when: [all-controllers]
    ifServed: true
    level: optional
    why: exposes TLSRoute listeners, and looks for ones that are no longer used
    without: clusters that have them fail, and without `list` every Kafka does where TLSRoute v1 is served
  - verbs: [get, watch, create, patch, delete]
    resources: [buildconfigs.build.openshift.io]
    when: [all-controllers]
    ifServed: true
    level: optional
    why: &builds builds Connect images on OpenShift
    without: &nobuilds Connect clusters fail there
  - verbs: [create]
    resources: [buildconfigs.build.openshift.io/instantiate]
    when: [all-controllers]
    ifServed: true
    level: optional
    why: *builds
    without: *nobuilds
  - verbs: [get]
    resources: [builds.build.openshift.io, imagestreams.image.openshift.io]
    when: [all-controllers]
    ifServed: true
    level: optional
    why: *builds
    without: *nobuilds
  - verbs: [get]
    resources: [storageclasses.storage.k8s.io]
    scope: cluster
    when: [all-controllers]
    level: optional
    why: checks that a volume can grow
    without: a cluster whose volumes are to grow fails
  - verbs: [update]
    resources: [pods/resize]
    ifServed: true
    level: optional
    why: resizes pods in place
    without: that fails, for clusters that ask for it
  - verbs: [create]
    resources: [events.events.k8s.io]
    when: [all-controllers]
    level: optional
    why: reports why it restarts a pod
    without: pods restart with no event

  # Never a finding: no review can tell whether these are ever asked for.
  - verbs: [update]
    resources:
      - kafkas.kafka.strimzi.io/finalizers
      - kafkanodepools.kafka.strimzi.io/finalizers
      - kafkaconnects.kafka.strimzi.io/finalizers
      - kafkaconnectors.kafka.strimzi.io/finalizers
      - kafkamirrormaker2s.kafka.strimzi.io/finalizers
      - kafkabridges.kafka.strimzi.io/finalizers
      - kafkarebalances.kafka.strimzi.io/finalizers
      - strimzipodsets.core.strimzi.io/finalizers
    level: extra
    why: sets owner references where OwnerReferencesPermissionEnforcement is on, as in OpenShift
    without: clusters fail there
  - verbs: [create, update]
    resources: [routes.route.openshift.io/custom-host]
    when: [all-controllers]
    level: extra
    why: chooses the host of a Route
    without: listeners that name a host fail
