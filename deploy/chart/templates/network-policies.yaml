{{- $control := list . "control" }}
{{- $node := list . "node" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-sandboxes
  namespace: {{ include "glovebox.sandboxNamespace" . | quote }}
  labels: {{- include "glovebox.labels" (list . "sandboxes") | nindent 4 }}
  annotations:
    # Pods may outlive the release.
    helm.sh/resource-policy: keep
spec:
  podSelector: {}
  # There is no rule for egress: what a policy allows rides the exec stream to the node.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8081}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "glovebox.labels" $node | nindent 14 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-node
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $node | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "glovebox.labels" $node | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7071}]
      from:
        - podSelector:
            matchLabels: {{- include "glovebox.labels" $control | nindent 14 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-control
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $control | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "glovebox.labels" $control | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7070}]
      {{- with .Values.control.allowFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: 7072}]
      from:
        - podSelector:
            matchLabels: {{- include "glovebox.labels" $node | nindent 14 }}
