# Every rule drops the pod's labels, so replicas raise one alert and a new pod does not reset its clock.
# It keeps `operator_namespace` and `operator_deployment`, so each operator has its own alerts.
# A scrape config of your own may not set the second, so the rules and texts also work without it.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: operator-probe
spec:
  groups:
    - name: operator-probe
      rules:
        # The second half is for `--namespace-policy any`, where a lost tenant is a warning on a Ready pod.
        - alert: OperatorProbeFinding
          expr: |
            max by (operator_namespace, operator_deployment, namespace, reason) (
              operator_probe_finding{severity="error", reason!~"Unauthenticated|Throttled|Unreachable|WatchFailing"}
              or (
                operator_probe_finding{reason=~"Denied|NamespaceMissing", namespace!=""}
                and on (instance, namespace) operator_probe_namespace_unhealthy
                and on (instance) operator_probe_ready == 1
              )
            )
          for: 5m
          keep_firing_for: 3m
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.reason }}: the operator {{ with $labels.operator_deployment }}{{ . }} {{ end }}in
              {{ $labels.operator_namespace }} is not working
              {{- with $labels.namespace }} for {{ . }}{{ end }}
            description: >-
              For the cause and its fix, run: kubectl -n {{ $labels.operator_namespace }}
              exec deploy/{{ or $labels.operator_deployment "DEPLOYMENT" }} -c probe -- /probe status
            runbook: docs/metrics.md#operatorprobefinding

        - alert: OperatorProbeWebhookAtRisk
          expr: |
            max by (operator_namespace, operator_deployment, reason) (
              operator_probe_finding{reason=~"WebhookCertificateExpiring|ReadinessSuspended"}
            )
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.reason }}: the webhook of the operator {{ with $labels.operator_deployment }}{{ . }} {{ end }}in
              {{ $labels.operator_namespace }} is at risk
            description: If it fails, no tenant can create, edit or delete anything. `probe status` gives the fix.
            runbook: docs/metrics.md#operatorprobewebhookatrisk

        - alert: OperatorProbeCannotTell
          expr: |
            max by (operator_namespace, operator_deployment, namespace, reason) (
              operator_probe_finding{severity="error", reason=~"Unauthenticated|Throttled|Unreachable|WatchFailing"}
            )
          for: 10m
          keep_firing_for: 3m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.reason }}: cannot tell whether the operator {{ with $labels.operator_deployment }}{{ . }} {{ end }}in
              {{ $labels.operator_namespace }} works
              {{- with $labels.namespace }} for {{ . }}{{ end }}
            description: The sidecar's requests to the API server keep failing, so the operator's probably do too.
            runbook: docs/metrics.md#operatorprobecannottell

        # While we cannot tell, a restart is never safe, and that has its own alert.
        - alert: OperatorProbeRestartUnsafe
          expr: |
            min by (operator_namespace, operator_deployment) (
              operator_probe_restart_safe
              unless on (instance)
              operator_probe_finding{severity="error", reason=~"Unauthenticated|Throttled|Unreachable|WatchFailing"}
            ) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              The operator {{ with $labels.operator_deployment }}{{ . }} {{ end }}in
              {{ $labels.operator_namespace }} may not come back from a restart
            description: Do not restart, upgrade or evict it. `probe status` says what to fix first.
            runbook: docs/metrics.md#operatorproberestartunsafe

        # In turn: a sidecar does not answer; an operator has lost its sidecar; a namespace has; there is none at all.
        # Series without `operator_deployment` count only by namespace, or adding that label would look like a loss.
        - alert: OperatorProbeGone
          expr: |
            min by (operator_namespace, operator_deployment) (up{job="operator-probe"}) == 0
            or (
              group by (operator_namespace, operator_deployment) (
                last_over_time(up{job="operator-probe", operator_deployment!=""}[6h])
              )
              unless on (operator_namespace, operator_deployment) up{job="operator-probe"}
            )
            or on (operator_namespace) (
              group by (operator_namespace) (last_over_time(up{job="operator-probe"}[6h]))
              unless on (operator_namespace) up{job="operator-probe"}
            )
            or on () absent(up{job="operator-probe"})
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: >-
              No metrics from the sidecar of the operator{{ with $labels.operator_deployment }} {{ . }}{{ end }}
              {{- with $labels.operator_namespace }} in {{ . }}{{ end }}
            description: The operator's pod or its probe container is gone, or Prometheus cannot reach it.
            runbook: docs/metrics.md#operatorprobegone

        # Each replica reports every workload, so they must not add up. Past the cap on names, `name` is "(other)".
        - alert: OperatorProbeWorkloadUnhealthy
          expr: |
            max by (operator_namespace, operator_deployment, namespace, kind, name, cause) (
              operator_probe_workload_unhealthy
            ) > 0
          for: 10m
          keep_firing_for: 3m
          labels: {severity: warning}
          annotations:
            summary: '{{ if eq $labels.name "(other)" }}{{ $value }} more of kind {{ $labels.kind }} in {{ $labels.namespace }}{{ else }}{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}{{ end }}: Degraded or Failed, cause {{ $labels.cause }}'
            description: 'Run: probe workloads {{ if eq $labels.namespace "(other)" }}-A{{ else }}-n {{ $labels.namespace }}{{ if ne $labels.name "(other)" }} {{ $labels.kind }}/{{ $labels.name }} --explain{{ end }}{{ end }}'
            runbook: docs/metrics.md#operatorprobeworkloadunhealthy
