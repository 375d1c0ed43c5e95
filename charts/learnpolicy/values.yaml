image:
  # Where you pushed the image. Agents' pods and Jobs pull it too. A released chart defaults to its own, by digest.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Names of Secrets in the operator's namespace. Agents' pods and their Jobs use the agent's own pull secrets.
imagePullSecrets: []

# Part of every object key. Clusters that share a bucket need different names. If it changes, nothing is moved.
clusterName: default
# Namespaces that the operator leaves alone. It always leaves kube-system and its own namespace alone.
excludedNamespaces: []
# How many workloads are being restarted at once, across the cluster.
maxConcurrentRestarts: 3

jobs:
  maxConcurrent: 10
  deadlineSeconds: 3600
  # Finished Jobs kept for each volume.
  history: 3
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {cpu: "1", memory: 512Mi}

controller:
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
webhook:
  replicas: 2
  timeoutSeconds: 5
  # The API server must reach this port on the pods. On private GKE, use 10250.
  port: 9443
  # Probes and metrics.
  metricsPort: 8080
  # For an API server with no route to pods. Both ports must then be free on the nodes, and each replica needs a node.
  hostNetwork: false
  # On the MutatingWebhookConfiguration. This one keeps AKS from rewriting its namespaceSelector; "false" lets it.
  annotations:
    admissions.enforcer/disabled: "true"
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 256Mi}

# For the pods of both the controller and the webhook.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
affinity: {}
# Default: spread over nodes where possible. One with no labelSelector gets that of the component's own pods.
topologySpreadConstraints: []
tolerations: []
priorityClassName: ""

certificate:
  # The controller makes and renews a self-signed one, which lasts this long.
  lifetimeSeconds: 7776000
  # Have cert-manager do it instead.
  certManager: false

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap with a Grafana dashboard. It has the label grafana_dashboard: "1", which Grafana's sidecar looks for.
dashboard:
  enabled: false
  labels: {}

crds:
  install: true
