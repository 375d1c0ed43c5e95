# The recommended shape: one claim holds both the learn stores (PRAISONAI_HOME) and the memory (workingDir).
# The image is the one that examples/agent builds. docs/tutorial.md shows how to put yours in its place.
apiVersion: v1
kind: Namespace
metadata: {name: agents}
---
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
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: support}
