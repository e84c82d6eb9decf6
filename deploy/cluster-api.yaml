# Only for pools that Cluster API scales. Apply it after access.yaml: on the pool's cluster, and on the management
# cluster if that is another. First change "machines" to the namespace of the MachineDeployments.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: slipway-cordon}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: slipway-cordon}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway-cordon}
subjects: [{kind: ServiceAccount, name: slipway, namespace: slipway-system}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: slipway-cordon}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: by-slipway
      expression: request.userInfo.username == "system:serviceaccount:slipway-system:slipway"
  validations:
    - expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.spec.?taints == oldObject.spec.?taints
      message: Slipway may cordon a node, but not change its labels, annotations or taints.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: slipway-cordon}
spec: {policyName: slipway-cordon, validationActions: [Deny]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: slipway-scale, namespace: machines}
rules:
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments], verbs: [get]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments/scale], verbs: [patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: slipway-scale, namespace: machines}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slipway-scale}
subjects: [{kind: ServiceAccount, name: slipway, namespace: slipway-system}]
