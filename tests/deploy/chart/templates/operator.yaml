apiVersion: v1
kind: ConfigMap
metadata: {name: flink-operator-config, namespace: {{ .Release.Namespace }}}
data:
  flink-conf.yaml: |
    kubernetes.operator.health.probe.port: 8085
    {{- with concat .Values.watchNamespaces .Values.unboundNamespaces }}
    kubernetes.operator.watched.namespaces: {{ join "," . }}
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Values.nameOverride }}
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/version: "1.15.0"}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Values.nameOverride }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ .Values.nameOverride }}}
    spec:
      serviceAccountName: flink-operator
      securityContext: {runAsUser: 9999, runAsGroup: 9999}
      terminationGracePeriodSeconds: 2
      dnsPolicy: Default
      containers:
        - name: flink-kubernetes-operator
          image: localhost/stand-in:0000000
          command: [/usr/bin/python3, /opt/stand_in.py, operator]
          env: {{- toYaml .Values.operatorPod.env | nindent 12 }}
          ports:
            - {name: health-port, containerPort: 8085}
          volumeMounts:
            - {name: usr, mountPath: /usr, readOnly: true}
            - {name: flink-operator-config-volume, mountPath: /opt/flink/conf}
          {{- if .Values.operatorHealth }}
          livenessProbe:
            httpGet: {path: /, port: health-port}
            initialDelaySeconds: 30
            periodSeconds: 10
          startupProbe:
            httpGet: {path: /, port: health-port}
            failureThreshold: 30
            periodSeconds: 10
          {{- end }}
        {{- if .Values.webhook.create }}
        - name: flink-webhook
          image: localhost/stand-in:0000000
          command: [/usr/bin/python3, /opt/stand_in.py, webhook]
          volumeMounts:
            - {name: usr, mountPath: /usr, readOnly: true}
            - {name: certs, mountPath: /certs, readOnly: true}
        {{- end }}
        {{- with .Values.operatorPod.sidecarContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - {name: flink-operator-config-volume, configMap: {name: flink-operator-config}}
        - {name: usr, hostPath: {path: /usr}}
        - {name: certs, secret: {secretName: webhook-server-cert, optional: true}}
