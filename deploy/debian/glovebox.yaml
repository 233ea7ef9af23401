# The settings of glovebox.service. /usr/share/doc/glovebox/docs/settings.md lists them all.
deployment_mode: production
auth_mode: token
# To serve other machines, listen on 0.0.0.0 and set tls.
listen: 127.0.0.1:7070
# `glovebox image build` makes this one. `glovebox image pull` fetches any other.
image: base
