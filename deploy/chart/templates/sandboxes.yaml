{{- $namespace := include "glovebox.sandboxNamespace" . }}
{{- $me := list . "sandboxes" }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    {{- include "glovebox.labels" $me | nindent 4 }}
    # The guest adds CAP_SYS_ADMIN, and the quota sidecar is privileged, both within the sandbox's own kernel.
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    # It holds the persistent workspaces.
    helm.sh/resource-policy: keep
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-node
  namespace: {{ quote $namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete]}
  # A WebSocket's request is a GET, and newer servers ask for create as well.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-node
  namespace: {{ quote $namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-node}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-node, namespace: {{ quote .Release.Namespace }}}
