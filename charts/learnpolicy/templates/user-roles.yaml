{{- $read := list "get" "list" "watch" }}
{{- $write := concat $read (list "create" "update" "patch" "delete" "deletecollection") }}
{{- /* A request holds a user id, so viewers see none, and only admins may erase. */}}
{{- $roles := dict
  "view" (dict "resources" (list "learnpolicies") "verbs" $read)
  "edit" (dict "resources" (list "learnpolicies" "learnrestores") "verbs" $write)
  "admin" (dict "resources" (list "learnerasures") "verbs" $write) }}
{{- range $name, $rule := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: learnpolicy-{{ $name }}
  labels:
    {{- include "learnpolicy.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $name }}: "true"
rules:
  - apiGroups: [learnpolicy.dev]
    resources: {{ toJson $rule.resources }}
    verbs: {{ toJson $rule.verbs }}
{{- end }}
---
# For a data-protection lead. It is part of no built-in role, and the chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: learnpolicy-data-protection
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
rules:
  - apiGroups: [learnpolicy.dev]
    resources: [clusterlearnerasures]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [learnpolicy.dev]
    resources: [learnpolicies, clusterlearnpolicies, learnerasures, learnlocations]
    verbs: {{ toJson $read }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
