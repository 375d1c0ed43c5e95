{{- define "learnpolicy.labels" -}}
app.kubernetes.io/name: learnpolicy
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The labels that select one component's pods. */}}
{{- define "learnpolicy.selector" -}}
app.kubernetes.io/name: learnpolicy
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The release workflow writes the signed image's name and digest into the annotations of Chart.yaml. */}}
{{- define "learnpolicy.image" -}}
{{- $repository := .Values.image.repository | default (index .Chart.Annotations "learnpolicy.dev/image") }}
{{- required "Set image.repository to where you pushed the image; none is published" $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- if not (or .Values.image.repository .Values.image.tag) }}@{{ index .Chart.Annotations "learnpolicy.dev/digest" }}{{ end }}
{{- end }}

{{/* Takes a list: the root context, and the component's ports. */}}
{{- define "learnpolicy.installation" -}}
{{- $ports := index . 1 }}
{{- with index . 0 }}
{{- dict
  "healthPort" $ports.metrics
  "webhookPort" $ports.https
  "namespace" .Release.Namespace
  "image" (include "learnpolicy.image" .)
  "pullPolicy" .Values.image.pullPolicy
  "pullSecrets" .Values.imagePullSecrets
  "clusterName" .Values.clusterName
  "excludedNamespaces" .Values.excludedNamespaces
  "jobs" .Values.jobs
  "maxConcurrentRestarts" .Values.maxConcurrentRestarts
  "certificateSeconds" (ternary 0 (int64 .Values.certificate.lifetimeSeconds) .Values.certificate.certManager)
  | toJson }}
{{- end }}
{{- end }}

{{/* The pod of a component. Takes a list: the root context, and "controller" or "webhook". */}}
{{- define "learnpolicy.pod" -}}
{{- $component := index . 1 }}
{{- with index . 0 -}}
{{- $own := index .Values $component }}
{{- $selector := include "learnpolicy.selector" $component | fromYaml }}
{{- /* `helm upgrade --reuse-values` brings no defaults for values that the earlier chart lacked. */}}
{{- $ports := dict "metrics" (int ($own.metricsPort | default 8080)) "https" (int ($own.port | default 9443)) }}
{{- if eq $ports.metrics $ports.https }}
{{- fail "webhook.port and webhook.metricsPort must differ" }}
{{- end -}}
metadata:
  labels: {{ merge (dict) $selector (.Values.podLabels | default dict) | toJson }}
  {{- with .Values.podAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- if $own.hostNetwork }}
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  {{- end }}
  {{- with .Values.affinity }}
  affinity: {{ toJson . }}
  {{- end }}
  serviceAccountName: learnpolicy-{{ $component }}
  enableServiceLinks: false
  priorityClassName: {{ .Values.priorityClassName | quote }}
  nodeSelector: {{ toJson .Values.nodeSelector }}
  tolerations: {{ toJson .Values.tolerations }}
  {{- with .Values.imagePullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  topologySpreadConstraints:
    {{- $overNodes := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
    {{- range .Values.topologySpreadConstraints | default (list $overNodes) }}
    - {{ set (deepCopy .) "labelSelector" (.labelSelector | default (dict "matchLabels" $selector)) | toJson }}
    {{- end }}
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: {{ $component }}
      image: {{ include "learnpolicy.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [python, -m, learnpolicy_operator.{{ $component }}]
      env:
        - name: LEARNPOLICY_INSTALLATION
          value: {{ include "learnpolicy.installation" (list . $ports) | quote }}
      ports:
        - {name: metrics, containerPort: {{ $ports.metrics }}}
        {{- if eq $component "webhook" }}
        - {name: https, containerPort: {{ $ports.https }}}
        {{- end }}
      startupProbe:
        httpGet: {path: /healthz, port: metrics}
        periodSeconds: 1
        failureThreshold: 180
      livenessProbe:
        httpGet: {path: /healthz, port: metrics}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        periodSeconds: 2
        timeoutSeconds: 5
      resources: {{ toJson $own.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: tmp
      emptyDir: {medium: Memory, sizeLimit: 16Mi}
{{- end }}
{{- end }}
