kind: Class
name: small
limits: {memory_bytes: 256MiB, pids_max: 64, workspace_bytes: 32MiB}
---
kind: Configuration
name: small
class: small
policy: interactive
maximum_lifetime: 1h
---
kind: Policy
name: online
process: {background: true}
network: {access: allow}
---
kind: Configuration
name: online
class: small
policy: online
---
kind: Policy
name: strict
process: {background: true}
network: {access: approval}
environment: {allow_caller: false}
---
kind: Configuration
name: strict
class: small
policy: strict
