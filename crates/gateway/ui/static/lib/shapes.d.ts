// What the pages read of the gateway's answers. Times are milliseconds since 1970.

export interface Caller {
  name: string | null;
  role: "open" | "read" | "operate" | "admin";
}

export interface View {
  name: string;
  columns: string[];
  key: string[];
}

export interface Ledger {
  read: number;
  filtered: number;
  late: number;
  bad: number;
  written: number;
}

export interface Operator {
  id: string;
  name: string;
  inputs: string[];
  kind: "source" | "map" | "call" | "operator" | "sink" | "spout" | "bolt" | "host";
  keyed: boolean;
  rows_in: number;
  rows_out: number;
  ledger: Ledger;
  state_bytes: number;
  queued_rows: number;
  threads: { worker: number; rows: number }[];
  waits_for?: number;
  last_rejection?: string;
  outage?: Outage;
  tuples?: { acked: number; failed: number; latency_nanos: number };
}

export interface Outage {
  since: number;
  text: string;
}

export interface Rates {
  rows_in: number;
  rows_out: number;
  busy: number;
  backpressure: number;
  skew: number;
}

export interface Partition {
  input: string;
  name: string;
  lines: number;
  lag?: number;
  unit?: "bytes" | "messages";
  watermark?: number;
  silent_ms: number;
  holds_clock: boolean;
  idle: boolean;
  held_back: boolean;
}

export interface Checkpoint {
  number: number;
  started_at: number;
  duration_ms: number;
  bytes: number;
  stage: "gathering" | "storing" | "done" | "failed";
  failure?: string;
}

export interface Message {
  time: number;
  level: "info" | "warning" | "error";
  operator?: string;
  worker: number;
  text: string;
  count: number;
}

export interface Status {
  time: number;
  started_at: number;
  finished: boolean;
  paused: boolean;
  threads: number;
  worker_count: number;
  ledger: Ledger;
  progress?: [number, number];
  event_time?: number;
  checkpoint?: number;
  operators: Operator[];
  rates: Record<string, Rates>;
  partitions: Partition[];
  checkpoints: Checkpoint[];
  checkpoint_overdue_ms?: number;
  storage_outage?: Outage;
  messages: Message[];
}

export interface Point extends Ledger {
  time: number;
  latency_p50_ms?: number;
  latency_p99_ms?: number;
  lag?: number;
  watermark_delay_ms?: number;
  state_bytes: number;
}

export interface Why {
  cause: string;
  severity: "ok" | "info" | "warning" | "error";
  sentence: string;
  operator?: string;
  arguments: Record<string, string | number>;
}

export interface Sample {
  operator: string;
  columns: string[];
  rows: (string | null)[][];
}

export interface DeadLetter {
  id: string;
  kind: "bad" | "late";
  by: string;
  partition?: string;
  line?: number;
  reason: string;
  record: string;
  record_hex?: string;
  fed_back: boolean;
}

export interface FedBack {
  accepted: string[];
  already: string[];
  refused: { id: string; reason: string }[];
}

export interface Token {
  name: string;
  role: string;
  created_at: number;
  created_by: string;
  expires_at?: number;
}

export interface AuditEntry {
  time: number;
  caller: string;
  address: string;
  action: string;
  outcome: number;
}

export interface Trouble {
  message: string;
  hint?: string;
}

export interface Cluster {
  mode: "run" | "cluster";
  version: string;
  nimbuses: (Daemon & { url: string; leader: boolean })[];
  supervisors: (Daemon & { host: string; slots: number; used: number; cores: number })[];
  store: { location: string; error?: string };
  storage: string;
}

export interface Daemon {
  id: string;
  alive: boolean;
  started_at: number;
  version: string;
}

export interface Job {
  name: string;
  owner: string;
  state:
    | "waiting"
    | "starting"
    | "running"
    | "inactive"
    | "rebalancing"
    | "upgrading"
    | "failing"
    | "finished"
    | "killed";
  active: boolean;
  problem?: Trouble;
  submitted_at: number;
  version: number;
  file: string;
  is_program: boolean;
  workers_wanted: number;
  workers: Worker[];
  threads: number;
  description: { guarantee: string; views: View[] };
  savepoints: { label: string; checkpoint: number; taken_at: number }[];
  events: { at: number; text: string }[];
}

export interface Worker {
  index: number;
  host: string;
  slot: number;
  pid?: number;
  started_at?: number;
  phase: "connecting" | "starting" | "running" | "finished" | "stopped" | "failed" | "peer_lost" | "superseded";
  restarts: number;
  error?: Trouble;
  addresses: Record<string, string>;
}

export type Changes = Record<"kept" | "new" | "dropped", { name: string; why: string }[]>;
