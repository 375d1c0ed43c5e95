apiVersion: v1
kind: Service
metadata:
  name: learnpolicy-metrics
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: learnpolicy
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: learnpolicy
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels (include "learnpolicy.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: learnpolicy
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: learnpolicy
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (dict) .Values.prometheusRule.labels (include "learnpolicy.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- /* In parentheses, since it is not set after `helm upgrade --reuse-values` from a chart that lacked it. */}}
{{- if (.Values.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: learnpolicy-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (dict) (.Values.dashboard.labels | default dict) (dict "grafana_dashboard" "1") (include "learnpolicy.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  learnpolicy.json: {{ .Files.Get "files/dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
