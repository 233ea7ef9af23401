// The parts of the HTTP API's replies that the console reads.

interface Page<T> {
  items: T[];
  next_cursor: string | null;
}

interface Limits {
  cpu_millicores: number;
  memory_bytes: number;
  pids_max: number;
  workspace_bytes: number;
  inodes_max: number;
  temporary_bytes: number;
  wall_clock_seconds: number;
}

interface Revision {
  name: string;
  revision: number;
  built_in: boolean;
}

interface SandboxClass extends Revision {
  image: string;
  mechanism: string;
  workspace: string;
  limits: Limits;
}

interface Policy extends Revision {
  process: { background: boolean };
  network: { access: string; destinations?: string[] };
  output: { maximum_bytes: number };
}

interface Configuration {
  id: string;
  class: string;
  policy: string;
  idle_timeout: string;
  maximum_lifetime: string;
  built_in: boolean;
}

interface SandboxImage {
  name: string;
  digest: string;
  size_bytes: number;
  shared: boolean;
}

interface Sandbox {
  id: string;
  state: string;
  end_reason: string | null;
  owner: string;
  labels: Record<string, string> | null;
  conversation_id: string | null;
  persistent: boolean;
  created_at: string;
  idle_timeout: string;
  expires_at: string;
  ended_at: string | null;
  configuration_id: string;
  resolved_configuration: { class: SandboxClass; policy: Policy };
}

interface Usage {
  measured_at: string;
  memory_bytes: number;
  pids: number;
  temporary_bytes: number;
  workspace_bytes: number;
  inodes: number;
  cpu_time_ms: number;
}

interface EventDetails {
  command_id?: string;
  cell_id?: string;
  process_id?: string;
  argv?: string[];
  argv_truncated?: boolean;
  code?: string;
  terminal?: boolean;
  exit_code?: number | null;
  killed_by?: string | null;
  duration_ms?: number;
  files_changed?: number;
  changes?: { path: string; change: string }[];
  host?: string;
  port?: number;
  outcome?: string;
  reason?: string;
  path?: string;
  tool?: string;
  size_bytes?: number;
  destinations?: string[];
  configuration_id?: string;
  pool_hit?: boolean;
}

interface AuditEvent {
  id: string;
  at: string;
  type: string;
  sandbox_id: string | null;
  owner: string;
  details: EventDetails | null;
}

// A command's answer: its result, or the approval that it waits for.
interface CommandReply {
  command_id: string;
  approval_id?: string;
  stdout?: string;
  stderr?: string;
}

interface ProcessInfo {
  process_id: string;
  state: string;
  tag: string;
}

interface ProcessOutput {
  chunks: { text: string; base64?: string }[];
  next_offset: number;
  complete: boolean;
}

interface Entry {
  path: string;
  path_base64?: string;
  kind: string;
  size_bytes: number;
  modified_at: string;
}

interface Artifact {
  artifact_id: string;
  filename: string;
  media_type: string;
  origin: string;
  size_bytes: number;
  sha256: string;
  sandbox_id: string | null;
  created_at: string;
  expires_at: string | null;
}

interface Approval {
  id: string;
  state: string;
  owner: string;
  tool: string;
  arguments: Record<string, unknown>;
  reasons: string[];
  destinations: string[];
  sandbox_id: string | null;
  created_at: string;
  expires_at: string;
  decided_by: string | null;
  decision_reason: string | null;
}
