{{- /* The roles and the policy of deploy/access.yaml, which says why each rule is there. A test holds the two equal. */}}
{{- if and .Values.cluster.enabled .Values.cluster.createAccess }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [create, patch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [slipway-team], verbs: [bind]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slipway
  labels: {{- include "slipway.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway}
subjects: [{kind: ServiceAccount, name: slipway, namespace: slipway-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-team
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, deletecollection]}
  - {apiGroups: [""], resources: [services], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [create, deletecollection]}
  - {apiGroups: [""], resources: [pods], verbs: [create, get, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [create, get]}
  - {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, patch]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slipway
  labels: {{- include "slipway.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE, DELETE]}
    excludeResourceRules:
      - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: ["*"], operations: ["*"]}
      - {apiGroups: [""], apiVersions: ["*"], resources: [nodes], operations: ["*"]}
  matchConditions:
    - name: by-slipway
      expression: request.userInfo.username == "system:serviceaccount:slipway-system:slipway"
  variables:
    - {name: prefix, expression: '"{{ .Values.namespacePrefix }}-"'}
    - {name: levels, expression: '["{{ join `", "` .Values.cluster.podSecurityLevels }}"]'}
    - {name: isNamespace, expression: 'request.resource.resource == "namespaces"'}
    - {name: place, expression: "variables.isNamespace ? request.name : request.namespace"}
  validations:
    - expression: variables.place.startsWith(variables.prefix) && variables.place != "slipway-system"
      message: Slipway may write only in its teams' namespaces.
      reason: Forbidden
    - expression: >-
        !variables.isNamespace ||
        object.metadata.?labels["pod-security.kubernetes.io/enforce"].orValue("") in variables.levels
      message: The policy "slipway" does not allow this Pod Security level. See the chart's `cluster.podSecurityLevels`.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slipway
  labels: {{- include "slipway.labels" . | nindent 4 }}
spec: {policyName: slipway, validationActions: [Deny]}
{{- end }}
