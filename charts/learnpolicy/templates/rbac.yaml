{{- range $component := list "controller" "webhook" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: learnpolicy-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" $ | nindent 4 }}
{{- range $role := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: learnpolicy-{{ $component }}
  {{- if eq $role "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels:
    {{- include "learnpolicy.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: learnpolicy-{{ $component }}}
subjects:
  - {kind: ServiceAccount, name: learnpolicy-{{ $component }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: learnpolicy-controller
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
rules:
  - apiGroups: [learnpolicy.dev]
    resources: [learnpolicies, clusterlearnpolicies]
    verbs: [list, watch]
  # Only those in the operator's namespace count, but kopf watches every namespace.
  - apiGroups: [learnpolicy.dev]
    resources: [learnlocations]
    verbs: [list, watch]
  # delete: ttlSecondsAfterFinished.
  - apiGroups: [learnpolicy.dev]
    resources: [learnerasures, learnrestores, clusterlearnerasures]
    verbs: [list, watch, delete]
  - apiGroups: [learnpolicy.dev]
    resources:
      - learnpolicies/status
      - clusterlearnpolicies/status
      - learnerasures/status
      - learnrestores/status
      - clusterlearnerasures/status
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims]
    verbs: [list, watch]
  # To find the volumes that have outlived a covered workload's claim.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
  # create: dry runs only. patch: the policy annotation. delete: pods that our init containers keep from starting.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, patch, delete]
  # patch: the restart annotation.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list, watch]
  # list: why a Job cannot start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  {{- if not .Values.certificate.certManager }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [learnpolicy]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: learnpolicy-controller
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [learnpolicy-seal, learnpolicy-webhook-tls]
    verbs: [get, patch]
  - apiGroups: [learnpolicy.dev]
    resources: [learnlocations]
    verbs: [create, patch, delete]
  # The records of holds, rollouts and erasures.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: learnpolicy-webhook
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
rules:
  - apiGroups: [learnpolicy.dev]
    resources: [learnpolicies, clusterlearnpolicies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # Whether the claim that a policy lends exists.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  # Whether a pod's Job belongs to a CronJob.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: learnpolicy-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [learnpolicy-webhook-tls]
    verbs: [get]
  # The records of rollouts say which workloads get no library.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
