{{- if not .Values.internalSecret }}
{{- $name := include "glovebox.internalSecret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" (list . "internal") | nindent 4 }}
{{- with lookup "v1" "Secret" .Release.Namespace $name }}
data: {{ toJson .data }}
{{- else }}
{{- $days := 3650 }}
{{- $authority := genCAWithKey "glovebox" $days (genPrivateKey "ecdsa") }}
{{- $service := printf "%s.%s.svc" $.Release.Name $.Release.Namespace }}
{{- $control := genSignedCertWithKey "control" nil (list $service) $days $authority (genPrivateKey "ecdsa") }}
{{- $node := genSignedCertWithKey "node" nil (list (printf "*.%s-node.%s.svc" $.Release.Name $.Release.Namespace)) $days $authority (genPrivateKey "ecdsa") }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  control.crt: {{ b64enc $control.Cert }}
  control.key: {{ b64enc $control.Key }}
  node.crt: {{ b64enc $node.Cert }}
  node.key: {{ b64enc $node.Key }}
  credential: {{ randAlphaNum 64 | b64enc }}
{{- end }}
{{- end }}
