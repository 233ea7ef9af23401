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
---
kind: Class
name: cramped
limits: {memory_bytes: 256MiB, workspace_bytes: 16MiB, temporary_bytes: 8MiB}
---
kind: Configuration
name: cramped
class: cramped
policy: interactive
---
kind: Policy
name: capped
process: {background: true}
filesystem: {upload_bytes: 1MiB, download_bytes: 2MiB}
---
kind: Configuration
name: capped
class: small
policy: capped
