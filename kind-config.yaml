# Two workers, so that a Job on the wrong node shows. Both mount one directory, for ReadWriteMany volumes.
# `make cluster-up` runs kind in .state/cluster, which is where ./shared points.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
kubeadmConfigPatches:
  - |
    kind: KubeletConfiguration
    syncFrequency: 10s
nodes:
  - role: control-plane
  - role: worker
    extraMounts:
      - {hostPath: ./shared, containerPath: /var/lib/volumes/shared}
  - role: worker
    extraMounts:
      - {hostPath: ./shared, containerPath: /var/lib/volumes/shared}
