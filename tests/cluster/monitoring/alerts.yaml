# For `promtool test rules`. Each case lists every alert that has fired so far.
# These series lack `operator_deployment`, as with a user's own scrape config. two-operators.yaml has it.
rule_files: [rules.json]
tests:
  - name: a stock chart's warnings and a standby are quiet
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: up{namespace="flink", operator_namespace="flink", instance="b", job="operator-probe"}
        values: 1x60
      - series: operator_probe_active{namespace="flink", operator_namespace="flink", instance="b"}
        values: 0x60
      - series: operator_probe_ready{namespace="flink", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_restart_safe{namespace="flink", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_namespaces{namespace="flink", state="unhealthy", operator_namespace="flink", instance="a"}
        values: 0x60
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="warning", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_finding{reason="ResourceNotServed", severity="warning", operator_namespace="flink", instance="a"}
        values: 1x60
    promql_expr_test:
      - expr: &fired group without (alertstate, severity) (last_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 1h
        exp_samples: []

  - name: a routine restart is quiet
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x10 0 stale
      - series: up{namespace="flink", operator_namespace="flink", instance="b", job="operator-probe"}
        values: _x14 0 1x45
      - series: operator_probe_restart_safe{namespace="flink", operator_namespace="flink", instance="b"}
        values: _x15 0 0 1x43
      - series: operator_probe_finding{reason="OperatorDown", severity="error", operator_namespace="flink", instance="b"}
        values: _x15 1 1 1 stale
      - series: operator_probe_finding{reason="WebhookFailing", severity="error", operator_namespace="flink", instance="b"}
        values: _x15 1 1 stale
    promql_expr_test:
      - expr: *fired
        eval_time: 1h
        exp_samples: []

  - name: an overdue certificate raises one warning, and a trial of the probes raises none
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: operator_probe_finding{reason="WebhookCertificateExpiring", severity="warning", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_finding{reason="ReadinessSuspended", severity="warning", operator_namespace="flink", instance="a"}
        values: _x10 1 1 stale
    promql_expr_test:
      - expr: *fired
        eval_time: 1h
        exp_samples:
          - labels: '{alertname="OperatorProbeWebhookAtRisk", operator_namespace="flink", reason="WebhookCertificateExpiring"}'
            value: 1

  - name: a brief outage is quiet
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: operator_probe_restart_safe{namespace="flink", operator_namespace="flink", instance="a"}
        values: 1x9 0x6 1x43
      - series: operator_probe_finding{reason="Unreachable", severity="error", operator_namespace="flink", instance="a"}
        values: _x11 1x5 stale
    promql_expr_test:
      - expr: *fired
        eval_time: 1h
        exp_samples: []

  - name: two replicas raise one alert, which names the tenant and the reason
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="error", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="error", operator_namespace="flink", instance="b"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-b", reason="Denied", severity="warning", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_ready{namespace="flink", operator_namespace="flink", instance="a"}
        values: 0x60
      - series: operator_probe_namespaces{namespace="flink", state="unhealthy", operator_namespace="flink", instance="a"}
        values: 1x60
    promql_expr_test:
      - expr: *fired
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeFinding", operator_namespace="flink", namespace="team-a", reason="Denied"}'}
    alert_rule_test:
      - alertname: OperatorProbeFinding
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, operator_namespace: flink, namespace: team-a, reason: Denied}
            exp_annotations:
              summary: "Denied: the operator in flink is not working for team-a"
              description: >-
                For the cause and its fix, run: kubectl -n flink exec deploy/DEPLOYMENT -c probe -- /probe status
              runbook: docs/metrics.md#operatorprobefinding

  - name: a new pod does not reset the clock
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: operator_probe_finding{reason="OperatorDown", severity="error", operator_namespace="flink", instance="a"}
        values: 1x2 stale
      - series: operator_probe_finding{reason="OperatorDown", severity="error", operator_namespace="flink", instance="b"}
        values: _x3 1x9
    promql_expr_test:
      - expr: *fired
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeFinding", operator_namespace="flink", reason="OperatorDown"}'}

  - name: a tenant that the policy tolerates losing still alerts
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: operator_probe_ready{namespace="flink", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_namespace_unhealthy{namespace="team-a", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-a", reason="Denied", severity="warning", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_finding{namespace="team-b", reason="Denied", severity="warning", operator_namespace="flink", instance="a"}
        values: 1x60
    promql_expr_test:
      - expr: *fired
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeFinding", operator_namespace="flink", namespace="team-a", reason="Denied"}'}

  - name: a long outage is one alert, and not a confirmed finding
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: operator_probe_restart_safe{namespace="flink", operator_namespace="flink", instance="a"}
        values: 0x60
      - series: operator_probe_finding{reason="Unreachable", severity="error", operator_namespace="flink", instance="a"}
        values: 1x60
    promql_expr_test:
      - expr: *fired
        eval_time: 1h
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeCannotTell", operator_namespace="flink", reason="Unreachable"}'}
    alert_rule_test:
      - alertname: OperatorProbeCannotTell
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, operator_namespace: flink, reason: Unreachable}
            exp_annotations:
              summary: "Unreachable: cannot tell whether the operator in flink works"
              description: >-
                The sidecar's requests to the API server keep failing, so the operator's probably do too.
              runbook: docs/metrics.md#operatorprobecannottell

  - name: an unsafe restart alerts on a Ready pod
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: operator_probe_ready{namespace="flink", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_restart_safe{namespace="flink", operator_namespace="flink", instance="a"}
        values: 0x60
    promql_expr_test:
      - expr: *fired
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeRestartUnsafe", operator_namespace="flink"}'}

  - name: one replica's sidecar does not answer
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: up{namespace="flink", operator_namespace="flink", instance="b", job="operator-probe"}
        values: 0x60
    promql_expr_test:
      - expr: *fired
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeGone", operator_namespace="flink"}'}

  - name: one of two operators loses its sidecar
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: up{namespace="other", operator_namespace="other", instance="b", job="operator-probe"}
        values: 1x5 stale
    promql_expr_test:
      - expr: *fired
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeGone", operator_namespace="other"}'}

  - name: the only sidecar is removed
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x5 stale
    promql_expr_test:
      - expr: *fired
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeGone", operator_namespace="flink"}'}

  - name: no sidecar was ever scraped
    interval: 1m
    promql_expr_test:
      - expr: *fired
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeGone", job="operator-probe"}'}

  - name: lasting trouble with workloads alerts once, by name or past the cap by namespace
    interval: 1m
    input_series:
      - series: up{namespace="flink", operator_namespace="flink", instance="a", job="operator-probe"}
        values: 1x60
      - series: operator_probe_workload_unhealthy{namespace="team-a", kind="FlinkDeployment", name="orders", cause="user", operator_namespace="flink", instance="a"}
        values: 1x60
      - series: operator_probe_workload_unhealthy{namespace="team-a", kind="FlinkDeployment", name="orders", cause="user", operator_namespace="flink", instance="b"}
        values: 1x60
      - series: operator_probe_workload_unhealthy{namespace="team-a", kind="FlinkDeployment", name="(other)", cause="user", operator_namespace="flink", instance="a"}
        values: 3x60
      - series: operator_probe_workload_unhealthy{namespace="team-a", kind="FlinkDeployment", name="(other)", cause="user", operator_namespace="flink", instance="b"}
        values: 3x60
      - series: operator_probe_workload_unhealthy{namespace="team-b", kind="FlinkDeployment", name="brief", cause="user", operator_namespace="flink", instance="a"}
        values: 1x5 stale
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="OperatorProbeWorkloadUnhealthy", operator_namespace="flink", namespace="team-a", kind="FlinkDeployment", name="orders", cause="user"}'}
          - {value: 1, labels: '{alertname="OperatorProbeWorkloadUnhealthy", operator_namespace="flink", namespace="team-a", kind="FlinkDeployment", name="(other)", cause="user"}'}
    alert_rule_test:
      - alertname: OperatorProbeWorkloadUnhealthy
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, operator_namespace: flink, namespace: team-a, kind: FlinkDeployment, name: "orders", cause: user}
            exp_annotations:
              summary: "FlinkDeployment team-a/orders: Degraded or Failed, cause user"
              description: "Run: probe workloads -n team-a FlinkDeployment/orders --explain"
              runbook: docs/metrics.md#operatorprobeworkloadunhealthy
          - exp_labels: {severity: warning, operator_namespace: flink, namespace: team-a, kind: FlinkDeployment, name: "(other)", cause: user}
            exp_annotations:
              summary: "3 more of kind FlinkDeployment in team-a: Degraded or Failed, cause user"
              description: "Run: probe workloads -n team-a"
              runbook: docs/metrics.md#operatorprobeworkloadunhealthy
