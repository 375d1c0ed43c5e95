apiVersion: apps/v1
kind: Deployment
metadata:
  name: learnpolicy-controller
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "learnpolicy.labels" . | nindent 4 }}
spec:
  # There is no leader election. Should two ever overlap, they give a run's Job the same name, so it runs once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "learnpolicy.selector" "controller" | nindent 6 }}
  template:
    {{- include "learnpolicy.pod" (list . "controller") | nindent 4 }}
