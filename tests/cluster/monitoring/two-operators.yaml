# For `promtool test rules`: several operators. Each case lists every alert that has fired so far.
rule_files: [rules.json]
tests:
  - name: the same finding is one alert for each operator, in one namespace or two
    interval: 1m
    input_series:
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x60
      - series: up{job="operator-probe", operator_namespace="kafka", operator_deployment="strimzi", instance="c"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="error", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="error", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="error", operator_namespace="kafka", operator_deployment="strimzi", instance="c"}
        values: 1x60
    promql_expr_test:
      - expr: &fired group without (alertstate, severity) (last_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeFinding", operator_namespace="ops", operator_deployment="flink", namespace="team-a", reason="Denied"}'}
          - {value: 1, labels: '{alertname="OperatorProbeFinding", operator_namespace="ops", operator_deployment="strimzi", namespace="team-a", reason="Denied"}'}
          - {value: 1, labels: '{alertname="OperatorProbeFinding", operator_namespace="kafka", operator_deployment="strimzi", namespace="team-a", reason="Denied"}'}

  - name: so is every other trouble
    interval: 1m
    input_series:
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x60
      - series: operator_probe_finding{reason="Unreachable", severity="error", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: operator_probe_finding{reason="Unreachable", severity="error", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x60
      - series: operator_probe_finding{reason="ReadinessSuspended", severity="warning", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: operator_probe_finding{reason="ReadinessSuspended", severity="warning", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x60
      - series: operator_probe_workload_unhealthy{namespace="team-a", kind="FlinkDeployment", name="orders", cause="user", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: operator_probe_workload_unhealthy{namespace="team-a", kind="FlinkDeployment", name="orders", cause="user", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x60
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeCannotTell", operator_namespace="ops", operator_deployment="flink", reason="Unreachable"}'}
          - {value: 1, labels: '{alertname="OperatorProbeCannotTell", operator_namespace="ops", operator_deployment="strimzi", reason="Unreachable"}'}
          - {value: 1, labels: '{alertname="OperatorProbeWebhookAtRisk", operator_namespace="ops", operator_deployment="flink", reason="ReadinessSuspended"}'}
          - {value: 1, labels: '{alertname="OperatorProbeWebhookAtRisk", operator_namespace="ops", operator_deployment="strimzi", reason="ReadinessSuspended"}'}
          - {value: 1, labels: '{alertname="OperatorProbeWorkloadUnhealthy", operator_namespace="ops", operator_deployment="flink", namespace="team-a", kind="FlinkDeployment", name="orders", cause="user"}'}
          - {value: 1, labels: '{alertname="OperatorProbeWorkloadUnhealthy", operator_namespace="ops", operator_deployment="strimzi", namespace="team-a", kind="FlinkDeployment", name="orders", cause="user"}'}

  - name: two brief findings of two operators do not add up to an alert
    interval: 1m
    input_series:
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="error", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x3 stale
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="error", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: _x4 1x3 stale
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples: []

  - name: the texts name the operator, and one's outage does not hide the other's unsafe restart
    interval: 1m
    input_series:
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="error", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x60
      - series: operator_probe_restart_safe{operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 0x60
      - series: operator_probe_restart_safe{operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 0x60
      - series: operator_probe_finding{reason="Unreachable", severity="error", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: operator_probe_finding{reason="ReadinessSuspended", severity="warning", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeFinding", operator_namespace="ops", operator_deployment="strimzi", namespace="team-a", reason="Denied"}'}
          - {value: 1, labels: '{alertname="OperatorProbeRestartUnsafe", operator_namespace="ops", operator_deployment="strimzi"}'}
          - {value: 1, labels: '{alertname="OperatorProbeCannotTell", operator_namespace="ops", operator_deployment="flink", reason="Unreachable"}'}
          - {value: 1, labels: '{alertname="OperatorProbeWebhookAtRisk", operator_namespace="ops", operator_deployment="flink", reason="ReadinessSuspended"}'}
    alert_rule_test:
      - alertname: OperatorProbeFinding
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, operator_namespace: ops, operator_deployment: strimzi, namespace: team-a, reason: Denied}
            exp_annotations:
              summary: "Denied: the operator strimzi in ops is not working for team-a"
              description: >-
                For the cause and its fix, run: kubectl -n ops exec deploy/strimzi -c probe -- /probe status
              runbook: docs/metrics.md#operatorprobefinding
      - alertname: OperatorProbeRestartUnsafe
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, operator_namespace: ops, operator_deployment: strimzi}
            exp_annotations:
              summary: "The operator strimzi in ops may not come back from a restart"
              description: >-
                Do not restart, upgrade or evict it. `probe status` says what to fix first.
              runbook: docs/metrics.md#operatorproberestartunsafe
      - alertname: OperatorProbeCannotTell
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, operator_namespace: ops, operator_deployment: flink, reason: Unreachable}
            exp_annotations:
              summary: "Unreachable: cannot tell whether the operator flink in ops works"
              description: >-
                The sidecar's requests to the API server keep failing, so the operator's probably do too.
              runbook: docs/metrics.md#operatorprobecannottell
      - alertname: OperatorProbeWebhookAtRisk
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, operator_namespace: ops, operator_deployment: flink, reason: ReadinessSuspended}
            exp_annotations:
              summary: "ReadinessSuspended: the webhook of the operator flink in ops is at risk"
              description: >-
                If it fails, no tenant can create, edit or delete anything. `probe status` gives the fix.
              runbook: docs/metrics.md#operatorprobewebhookatrisk

  - name: a sidecar in the same namespace, or of the same name, does not hide a lost one
    interval: 1m
    input_series:
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 1x60
      - series: up{job="operator-probe", operator_namespace="kafka", operator_deployment="strimzi", instance="c"}
        values: 1x60
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x5 stale
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeGone", operator_namespace="ops", operator_deployment="strimzi"}'}
    alert_rule_test:
      - alertname: OperatorProbeGone
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, operator_namespace: ops, operator_deployment: strimzi}
            exp_annotations:
              summary: "No metrics from the sidecar of the operator strimzi in ops"
              description: >-
                The operator's pod or its probe container is gone, or Prometheus cannot reach it.
              runbook: docs/metrics.md#operatorprobegone

  - name: one sidecar does not answer, and the others are lost
    interval: 1m
    input_series:
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: 0x60
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="strimzi", instance="b"}
        values: 1x5 stale
      - series: up{job="operator-probe", operator_namespace="kafka", operator_deployment="strimzi", instance="c"}
        values: 1x5 stale
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeGone", operator_namespace="ops", operator_deployment="flink"}'}
          - {value: 1, labels: '{alertname="OperatorProbeGone", operator_namespace="ops", operator_deployment="strimzi"}'}
          - {value: 1, labels: '{alertname="OperatorProbeGone", operator_namespace="kafka", operator_deployment="strimzi"}'}

  - name: a target that gains the label operator_deployment is not lost
    interval: 1m
    input_series:
      - series: up{job="operator-probe", operator_namespace="ops", instance="a"}
        values: 1x5 stale
      - series: up{job="operator-probe", operator_namespace="ops", operator_deployment="flink", instance="a"}
        values: _x6 1x54
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples: []
