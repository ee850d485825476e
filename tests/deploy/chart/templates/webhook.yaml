{{- if .Values.webhook.create }}
{{- $host := printf "flink-operator-webhook-service.%s.svc" .Release.Namespace }}
{{- $certificate := genSelfSignedCert $host nil (list $host) 1 }}
apiVersion: v1
kind: Secret
metadata: {name: webhook-server-cert, namespace: {{ .Release.Namespace }}}
data:
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
---
apiVersion: v1
kind: Service
metadata: {name: flink-operator-webhook-service, namespace: {{ .Release.Namespace }}}
spec:
  selector: {app.kubernetes.io/name: {{ .Values.nameOverride }}}
  ports:
    - {port: 443, targetPort: 9443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}}
webhooks:
  - name: validationwebhook.flink.apache.org
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    clientConfig:
      caBundle: {{ b64enc $certificate.Cert }}
      service: {name: flink-operator-webhook-service, namespace: {{ .Release.Namespace }}}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .Values.watchNamespaces }}}
    rules:
      - {apiGroups: [flink.apache.org], apiVersions: ["*"], resources: [flinkdeployments], operations: [CREATE, UPDATE]}
{{- end }}
