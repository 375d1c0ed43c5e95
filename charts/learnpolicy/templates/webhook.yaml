apiVersion: apps/v1
kind: Deployment
metadata:
  name: learnpolicy-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  strategy:
    {{- if .Values.webhook.hostNetwork }}
    # A new pod cannot start on a node where an old one holds the ports.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
    {{- end }}
  selector:
    matchLabels:
      {{- include "learnpolicy.selector" "webhook" | nindent 6 }}
  template:
    {{- include "learnpolicy.pod" (list . "webhook") | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: learnpolicy-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "learnpolicy.selector" "webhook" | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: learnpolicy-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "learnpolicy.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
# It has no caBundle, which is set at run time: a placeholder here would be put back by every GitOps sync.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: learnpolicy
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
  annotations:
    {{- /* `helm upgrade --reuse-values` brings no defaults for values that the earlier chart lacked. */}}
    {{- range $name, $value := merge (dict) (.Values.webhook.annotations | default dict) (dict "admissions.enforcer/disabled" "true") }}
    {{ quote $name }}: {{ quote $value }}
    {{- end }}
    {{- if .Values.certificate.certManager }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/learnpolicy-ca
    {{- end }}
webhooks:
  {{- range $path, $strict := dict "inject" false "inject-strict" true }}
  - name: {{ $path }}.learnpolicy.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ ternary "Fail" "Ignore" $strict }}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    clientConfig:
      service: {namespace: {{ $.Release.Namespace }}, name: learnpolicy-webhook, path: /{{ $path }}}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" $.Release.Namespace) $.Values.excludedNamespaces | uniq | toJson }}
        - key: learnpolicy.dev/failure-policy
          operator: {{ ternary "In" "NotIn" $strict }}
          values: [Fail]
    matchConditions:
      - name: of-a-workload
        expression: >-
          has(object.metadata.ownerReferences) &&
          object.metadata.ownerReferences.exists(owner, owner.kind in ['ReplicaSet', 'StatefulSet', 'DaemonSet', 'CronJob', 'Job'])
      # Retention goes on while the webhook is down, also in a namespace that fails closed.
      # The label is not enough: an agent's Job may carry it, to pass the same NetworkPolicy.
      - name: not-our-job
        expression: >-
          !(has(object.metadata.labels) && 'learnpolicy.dev/role' in object.metadata.labels &&
          object.metadata.labels['learnpolicy.dev/role'] == 'job' && has(object.metadata.ownerReferences) &&
          object.metadata.ownerReferences.exists(owner, owner.kind == 'Job') &&
          object.spec.containers.exists(each, each.name == 'learnpolicy' || each.name.startsWith('learnpolicy-probe-')))
  {{- end }}
