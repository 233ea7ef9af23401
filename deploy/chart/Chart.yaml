apiVersion: v2
name: glovebox
description: Sandboxes for the code that AI agents write
type: application
version: 0.1.0
# The first with exec over WebSockets, AppArmor as a field, and a preStop sleep, all on by default.
kubeVersion: ">=1.31.0-0"
