# Entries leave the agents a year after they were made, and are destroyed 30 days later.
# Name your own bucket. Its Secret must be in each covered namespace, and in the operator's.
apiVersion: learnpolicy.dev/v1alpha1
kind: ClusterLearnPolicy
metadata: {name: retention}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: agent}
  maxAgeDays: 365
  archive:
    purgeAfterDays: 30
    s3: {bucket: agent-archives, prefix: prod, secretName: s3}
  rollout: Auto
