{{- if .Values.certificate.certManager }}
# A long-lived authority signs the served certificate, so that renewing that one changes nothing the API server trusts.
{{- range $name, $spec := dict "learnpolicy-self-signed" (dict "selfSigned" dict) "learnpolicy-ca" (dict "ca" (dict "secretName" "learnpolicy-ca")) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" $ | nindent 4 }}
spec: {{ toJson $spec }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: learnpolicy-ca
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: learnpolicy-ca
  secretName: learnpolicy-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: learnpolicy-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: learnpolicy-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
spec:
  secretName: learnpolicy-webhook-tls
  dnsNames: [learnpolicy-webhook.{{ .Release.Namespace }}.svc]
  issuerRef: {name: learnpolicy-ca}
{{- end }}
