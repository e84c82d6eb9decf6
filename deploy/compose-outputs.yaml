# For docker-compose.yml: a claim for one team's outputs, on a folder of the cluster's only node.
apiVersion: v1
kind: Namespace
metadata: {name: NAMESPACE}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: NAMESPACE-outputs}
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 100Gi}  # not enforced
  claimRef: {namespace: NAMESPACE, name: outputs}
  hostPath: {path: /outputs/NAMESPACE, type: DirectoryOrCreate}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: outputs, namespace: NAMESPACE}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 100Gi}}
  storageClassName: ""
  volumeName: NAMESPACE-outputs
