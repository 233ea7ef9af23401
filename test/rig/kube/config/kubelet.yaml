apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: {{.Address}}
tlsCertFile: {{.Identity.CertificateFile}}
tlsPrivateKeyFile: {{.Identity.KeyFile}}
authentication:
  x509:
    clientCAFile: {{.CAFile}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDomain: cluster.local
clusterDNS: [{{.DNS}}]
featureGates:
  KubeletInUserNamespace: {{.InUserNamespace}}

# Leave the machine as it is.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/volumeplugins

# How full the machine is must not decide a test.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi, nodefs.available: 10Mi, imagefs.available: 10Mi}

kubeAPIQPS: 1000
kubeAPIBurst: 2000
eventRecordQPS: 1000
eventBurst: 2000
registryPullQPS: 0
serializeImagePulls: false
