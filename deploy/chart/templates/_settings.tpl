{{/* The operator's settings, with what both services must agree on. */}}
{{- define "glovebox.commonSettings" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- if not (contains "@sha256:" $settings.image) -}}
{{- fail "settings.image needs a digest, so that every replica means the same image; write it like docker.io/library/python:3.13-slim@sha256:…" -}}
{{- end -}}
{{- $host := regexFind "^([^/]*[.:][^/]*|localhost)/" $settings.image | trimSuffix "/" | default "docker.io" -}}
{{- $registries := $settings.kubernetes.registries | default list -}}
{{- $listed := false -}}
{{- range $registries }}{{ if eq .registry $host }}{{ $listed = true }}{{ end }}{{ end -}}
{{- if not $listed }}{{ $registries = append $registries (dict "registry" $host) }}{{ end -}}
{{- $own := dict "namespace" (include "glovebox.sandboxNamespace" .) "image" (include "glovebox.image" (list . "glovebox-node")) "registries" $registries -}}
{{- toYaml (mergeOverwrite $settings (dict "mechanism" "kubernetes" "data_dir" "/data/glovebox" "kubernetes" $own)) -}}
{{- end -}}

{{- define "glovebox.controlSettings" -}}
{{- $settings := include "glovebox.commonSettings" . | fromYaml -}}
{{- $s3 := $settings.artifacts.s3 -}}
{{- $_ := required "settings.artifacts.s3.bucket is not set; replicas share artifacts only through S3" $s3.bucket -}}
{{- if not $s3.ambient_credentials -}}
{{- $_ := merge $s3 (dict "access_key_id" "file:/etc/glovebox/secrets/s3-access-key-id" "secret_access_key" "file:/etc/glovebox/secrets/s3-secret-access-key") -}}
{{- end -}}
{{- $nodes := list -}}
{{- range $i := until (int .Values.node.replicas) -}}
{{- $id := printf "%s-node-%d" $.Release.Name $i -}}
{{- $nodes = append $nodes (dict "id" $id "url" (printf "https://%s.%s-node.%s.svc:7071" $id $.Release.Name $.Release.Namespace)
      "pools" ($settings.kubernetes.node_pools | default dict | keys | sortAlpha)
      "credential_file" "/etc/glovebox/internal/credential" "ca_file" "/etc/glovebox/internal/ca.crt") -}}
{{- end -}}
{{- $own := dict "nodes" $nodes "database" (dict "url" "file:/etc/glovebox/secrets/database-url")
      "listen" (eq $settings.auth_mode "dev" | ternary "127.0.0.1:7070" ":7070")
      "node_listener" (dict "listen" ":7072" "tls" (dict "certificate_file" "/etc/glovebox/internal/control.crt" "key_file" "/etc/glovebox/internal/control.key")) -}}
{{- if .Values.control.tlsSecret -}}
{{- $_ := set $own "tls" (dict "certificate_file" "/etc/glovebox/tls/tls.crt" "key_file" "/etc/glovebox/tls/tls.key") -}}
{{- end -}}
{{- toYaml (mergeOverwrite $settings $own) -}}
{{- end -}}

{{/* Only what a node reads, since a change restarts it and ends its sandboxes. */}}
{{- define "glovebox.nodeSettings" -}}
{{- $settings := pick (include "glovebox.commonSettings" . | fromYaml) "deployment_mode" "auth_mode" "oidc" "mechanism" "data_dir" "kubernetes" "ceilings" "capacity" "pool" "egress" "telemetry" -}}
{{- $node := dict "listen" ":7071" "reaper_interval" .Values.node.reaperInterval
      "tls" (dict "certificate_file" "/etc/glovebox/internal/node.crt" "key_file" "/etc/glovebox/internal/node.key")
      "credential_file" "/etc/glovebox/internal/credential" "control_ca_file" "/etc/glovebox/internal/ca.crt"
      "control_url" (printf "https://%s.%s.svc:7072" .Release.Name .Release.Namespace) -}}
{{- toYaml (set $settings "node" $node) -}}
{{- end -}}
