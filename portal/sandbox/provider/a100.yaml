apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: a100
  namespace: machines
  annotations:
    capacity.cluster-autoscaler.kubernetes.io/labels: slipway/pool=a100
    capacity.cluster-autoscaler.kubernetes.io/gpu-count: "4"
spec:
  clusterName: cloud
  replicas: 0
  selector: {}
  template:
    spec:
      clusterName: cloud
      bootstrap: {}
      infrastructureRef: {apiGroup: sandbox.slipway, kind: SandboxMachineTemplate, name: a100}
