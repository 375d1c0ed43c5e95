# The recommended shape: one claim holds both the learn stores (PRAISONAI_HOME) and the memory (workingDir).
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: support, namespace: agents}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: support, namespace: agents}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: support}
  template:
    metadata:
      labels: {app: support, app.kubernetes.io/component: agent}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: agent
          image: registry.example.com/support-agent:1
          workingDir: /data
          env:
            - {name: PRAISONAI_HOME, value: /data/.praisonai}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: support}
