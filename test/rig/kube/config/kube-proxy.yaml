apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection:
  kubeconfig: {{.Kubeconfig}}
  qps: 1000
  burst: 2000
mode: iptables
iptables:
  minSyncPeriod: 50ms
  localhostNodePorts: false
# Zeros leave the machine's settings alone.
oomScoreAdj: 0
conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
