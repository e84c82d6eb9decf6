# All that Slipway needs on a cluster: kubectl apply -f access.yaml
# It can see nodes and pods, and write only in the namespaces named slipway-<team>.
apiVersion: v1
kind: Namespace
metadata: {name: slipway-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: slipway, namespace: slipway-system}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: slipway-token
  namespace: slipway-system
  annotations: {kubernetes.io/service-account.name: slipway}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: slipway}
rules:
  # To count free capacity, other owners' pods included.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # For the check, to report GPUs that only DRA serves.
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  # To find what a crash left behind.
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  # To make a team's namespace, and take the role below in it. The policy at the end says where.
  - {apiGroups: [""], resources: [namespaces], verbs: [create, patch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [slipway-team], verbs: [bind]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: slipway}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway}
subjects: [{kind: ServiceAccount, name: slipway, namespace: slipway-system}]
---
# Bound in each team's namespace, and nowhere else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: slipway-team}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, deletecollection]}
  - {apiGroups: [""], resources: [services], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [create, deletecollection]}
  - {apiGroups: [""], resources: [pods], verbs: [create, get, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [create, get]}
  # To bring a shell into an image that has none.
  - {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, patch]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: slipway}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE, DELETE]}
    # Their rights come from cluster-api.yaml, which confines them itself.
    excludeResourceRules:
      - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: ["*"], operations: ["*"]}
      - {apiGroups: [""], apiVersions: ["*"], resources: [nodes], operations: ["*"]}
  matchConditions:
    - name: by-slipway
      expression: request.userInfo.username == "system:serviceaccount:slipway-system:slipway"
  variables:
    # Change this with SLIPWAY_NAMESPACE_PREFIX.
    - {name: prefix, expression: '"slipway-"'}
    # Add "privileged" only for a pool whose pods need capabilities or host mounts, as fast networks do.
    - {name: levels, expression: '["baseline", "restricted"]'}
    - {name: isNamespace, expression: 'request.resource.resource == "namespaces"'}
    - {name: place, expression: "variables.isNamespace ? request.name : request.namespace"}
  validations:
    - expression: variables.place.startsWith(variables.prefix) && variables.place != "slipway-system"
      message: Slipway may write only in its teams' namespaces.
      reason: Forbidden
    - expression: >-
        !variables.isNamespace ||
        object.metadata.?labels["pod-security.kubernetes.io/enforce"].orValue("") in variables.levels
      message: The policy "slipway" does not allow this Pod Security level. See `levels` in access.yaml.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: slipway}
spec: {policyName: slipway, validationActions: [Deny]}
