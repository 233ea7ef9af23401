{{- $me := list . "node" }}
{{- $settings := include "glovebox.nodeSettings" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-node
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-node
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
data:
  node.yaml: | {{- $settings | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-node
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
spec:
  clusterIP: None
  # Control calls each node by its own name, and finds out for itself whether it is up.
  publishNotReadyAddresses: true
  selector: {{- include "glovebox.labels" $me | nindent 4 }}
  ports:
    - {name: node, port: 7071}
---
{{ include "glovebox.disruptionBudget" $me }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-node
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "glovebox.labels" $me | nindent 4 }}
spec:
  replicas: {{ .Values.node.replicas }}
  serviceName: {{ .Release.Name }}-node
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "glovebox.labels" $me | nindent 6 }}
  template:
    metadata:
      labels: {{- include "glovebox.labels" $me | nindent 8 }}
      annotations:
        glovebox.sh/settings: {{ sha256sum $settings }}
        # Moving a node ends its sandboxes.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      {{- include "glovebox.pod" $me | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: node
          image: {{ include "glovebox.image" (list . "glovebox-node") | quote }}
          args: [--config, /etc/glovebox/settings/node.yaml, --id, $(POD_NAME)]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          {{- include "glovebox.container" . | nindent 10 }}
          resources: {{ toJson .Values.node.resources }}
          ports:
            - {name: node, containerPort: 7071}
          # A node listens once each RuntimeClass has passed its probe.
          startupProbe:
            httpGet: {scheme: HTTPS, port: node, path: /health/live}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {scheme: HTTPS, port: node, path: /health/live}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {scheme: HTTPS, port: node, path: /health/live}
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/glovebox/settings, readOnly: true}
            - {name: internal, mountPath: /etc/glovebox/internal, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: settings, configMap: {name: {{ .Release.Name }}-node}}
        - name: internal
          secret:
            secretName: {{ include "glovebox.internalSecret" . | quote }}
            defaultMode: 0440
            items:
              {{- range list "ca.crt" "node.crt" "node.key" "credential" }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
