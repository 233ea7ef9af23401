{{- define "glovebox.sandboxNamespace" -}}
{{- $namespace := .Values.sandboxNamespace | default (printf "%s-sandboxes" .Release.Name) -}}
{{- if eq $namespace .Release.Namespace -}}
{{- fail "sandboxNamespace is the release's own, where a node's pods could mount control's secrets; name another" -}}
{{- end -}}
{{- $namespace -}}
{{- end -}}

{{- define "glovebox.internalSecret" -}}
{{- .Values.internalSecret | default (printf "%s-internal" .Release.Name) -}}
{{- end -}}

{{/* Takes the root and an image's name. */}}
{{- define "glovebox.image" -}}
{{- $images := (first .).Values.images -}}
{{- printf "%s/%s:%s" (required "images.registry is not set; name where `make images` pushed them" $images.registry) (last .) $images.tag -}}
{{- end -}}

{{/* Takes the root and a component. */}}
{{- define "glovebox.labels" -}}
app.kubernetes.io/name: glovebox
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}
