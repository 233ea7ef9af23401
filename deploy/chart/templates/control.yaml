{{- $me := list . "control" }}
{{- $settings := include "glovebox.controlSettings" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-control
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
  annotations: {{ toJson .Values.control.serviceAccountAnnotations }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-control
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
data:
  control.yaml: | {{- $settings | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
spec:
  selector: {{- include "glovebox.labels" $me | nindent 4 }}
  ports:
    - {name: api, port: 7070}
    - {name: nodes, port: 7072}
---
{{ include "glovebox.disruptionBudget" $me }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-control
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
spec:
  replicas: {{ .Values.control.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "glovebox.labels" $me | nindent 6 }}
  template:
    metadata:
      labels: {{- include "glovebox.labels" $me | nindent 8 }}
      annotations:
        glovebox.sh/settings: {{ sha256sum $settings }}
        kubectl.kubernetes.io/default-container: control
    spec:
      {{- include "glovebox.pod" $me | nindent 6 }}
      # The pause, the default shutdown_grace and the last answers.
      terminationGracePeriodSeconds: 45
      initContainers:
        - name: pull
          args: [image, pull, --config, /etc/glovebox/settings/control.yaml, {{ quote .Values.settings.image }}]
          {{- include "glovebox.controlContainer" . | nindent 10 }}
      containers:
        - name: control
          args: [serve, --config, /etc/glovebox/settings/control.yaml]
          {{- include "glovebox.controlContainer" . | nindent 10 }}
          ports:
            - {name: api, containerPort: 7070}
            - {name: nodes, containerPort: 7072}
          startupProbe:
            httpGet: {scheme: HTTPS, port: nodes, path: /health/live}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {scheme: HTTPS, port: nodes, path: /health/live}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {scheme: HTTPS, port: nodes, path: /health/ready}
            periodSeconds: 5
            timeoutSeconds: 10
          lifecycle:
            # Until the Service has stopped sending it callers.
            preStop: {sleep: {seconds: 5}}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: settings, configMap: {name: {{ .Release.Name }}-control}}
        - {name: secrets, secret: {secretName: {{ quote .Values.secret }}, defaultMode: 0440}}
        - name: internal
          secret:
            secretName: {{ include "glovebox.internalSecret" . | quote }}
            defaultMode: 0440
            items:
              {{- range list "ca.crt" "control.crt" "control.key" "credential" }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- with .Values.control.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- with .Values.control.authorities }}
        - {name: authorities, configMap: {name: {{ quote . }}}}
        {{- end }}

{{- define "glovebox.controlContainer" -}}
image: {{ include "glovebox.image" (list . "glovebox") | quote }}
{{ include "glovebox.container" . }}
resources: {{ toJson .Values.control.resources }}
env: {{ toJson (prepend .Values.control.env (dict "name" "SSL_CERT_DIR" "value" "/etc/glovebox/authorities")) }}
volumeMounts:
  - {name: data, mountPath: /data}
  {{- range compact (list "settings" "secrets" "internal" (and .Values.control.tlsSecret "tls") (and .Values.control.authorities "authorities")) }}
  - {name: {{ . }}, mountPath: /etc/glovebox/{{ . }}, readOnly: true}
  {{- end }}
{{- end }}
