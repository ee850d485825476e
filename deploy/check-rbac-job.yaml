# One check as the operator's own account, for those who may not impersonate it. The Job fails if something is wrong.
# It is no hook: Argo CD runs a post-install hook only once all is healthy, and a pre-install one finds no account.
apiVersion: batch/v1
kind: Job
metadata:
  name: check-rbac
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      serviceAccountName: flink-operator
      restartPolicy: Never
      containers:
        - name: probe
          image: operator-probe
          args: [check-rbac]
          env:
            - {name: PROBE_OPERATOR_CONFIG, value: /opt/flink/conf}
            # Bindings that are applied along with the Job may land after it.
            - {name: PROBE_WAIT, value: 30s}
          volumeMounts:
            - {name: config, mountPath: /opt/flink/conf, readOnly: true}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: config
          configMap:
            name: flink-operator-config
            # As in the operator, flink-conf.yaml is read if it is there, and else config.yaml. Charts 1.12 to 1.15
            # write both even if your values set flink-conf.yaml to null. In that case, add:
            # items: [{key: config.yaml, path: config.yaml}]
