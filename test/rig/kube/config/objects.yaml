apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{.Runtime}}
handler: {{if eq .Runtime "gvisor"}}runsc{{else}}runc{{end}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: static
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: kubernetes.io/no-provisioner
{{- range .Volumes}}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: {{.}}
spec:
  storageClassName: static
  capacity: {storage: 96Mi}
  accessModes: [ReadWriteOnce]
  # Unlike a hostPath, a local volume honours fsGroup. It must have an affinity.
  local:
    path: /run/volumes/{{.}}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]
{{- end}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: shared
provisioner: kubernetes.io/no-provisioner
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: shared
spec:
  storageClassName: shared
  # Nothing enforces this.
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteMany]
  hostPath: {path: /run/volumes/shared, type: Directory}
