# It covers the agent in deployment.yaml, which also makes the namespace.
# With no cluster: learnpolicy run --policy examples/policy.yaml --data ./data -- python agent.py
apiVersion: learnpolicy.dev/v1alpha1
kind: LearnPolicy
metadata: {name: support, namespace: agents}
spec:
  targetRef: {kind: Deployment, name: support}
  maxEntries: 1000
  retentionDays: 90
  flush: {enabled: true}
  identity: {header: X-Forwarded-User}  # For a server that does not name its users itself: see docs/servers.md.
