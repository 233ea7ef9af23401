apiVersion: v1
kind: Config
current-context: test
contexts:
  - name: test
    context: {cluster: test, user: test}
clusters:
  - name: test
    cluster:
      server: {{.Server}}
      certificate-authority: {{.CAFile}}
users:
  - name: test
    user:
      client-certificate: {{.User.CertificateFile}}
      client-key: {{.User.KeyFile}}
