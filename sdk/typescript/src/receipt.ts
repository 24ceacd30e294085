// A receipt has the same keys here as in its signed statement. Times are text, in RFC 3339.

import type { Contract } from './contract.js'
import type { Cause } from './plain.js'

/** A value, and how it is known. Root in the guest could have lied about one from the `guest`. `why` says what keeps it from being known, or whole. */
export type Fact<T> = { source: 'host' | 'guest'; value: T; why?: string } | { source: 'unavailable'; value?: undefined; why?: string }

/** A guest's file. Its path is a guest's text. */
export interface ReceiptFile {
  path: string
  /** An artifact has none. `emptied` is for a directory that was made anew. */
  change?: 'written' | 'linked' | 'deleted' | 'emptied'
  size?: number
  sha256?: string
  target?: string
}

/** The account of a sandbox's life. */
export interface Receipt {
  sandbox: Fact<{ id: string; name?: string; tenant: string; labels?: Record<string, string>; creator: string; created_at: string; server: string }>
  /** The last one in force, without what may be a credential. */
  contract: Fact<{ revision: number; text: Contract }>
  template: Fact<{ name: string; build: string; digest: string }>
  isolation: Fact<{ kind: string; runtime: string }>
  /** What held each of `cpu`, `memory`, `disk`, `processes` and any `gpus`, and at what. */
  limits: Fact<Record<string, { value: string; by: string }>>
  ancestry: Fact<{ sandboxes?: string[]; snapshot?: string; rollbacks: number }>
  /** The end of its chain of events. */
  evidence: Fact<{ events: number; sha256: string }>
  commands: Fact<{ requested: number; cells: number; transfers: number }>
  exits: Fact<{ succeeded: number; failed: number }>
  executions: Fact<{ recorded: number; dropped: number; gaps: number }>
  network: Fact<{
    sent_bytes: number; received_bytes: number; allowed: number; denied: number
    hosts?: string[]; secrets?: string[]; approved: number; refused: number
  }>
  /** Against the template. `files` are the first 10,000. */
  changes: Fact<{ total: number; files?: ReceiptFile[] }>
  artifacts: Fact<ReceiptFile[]>
  usage: Fact<Record<string, number>>
  cpu_seconds: Fact<number>
  end: Fact<{ cause: Cause; detail: string; at: string }>
  cleanup: Fact<{ finished: boolean; kept_snapshots?: string[]; kept_volumes?: string[] }>
}

/** The account of a tenant's erasure. */
export interface Erasure {
  tenant: string
  actor: string
  at: string
  server: string
  /** The rows that were removed, by table. */
  records: Record<string, number>
  /** What was removed from the disk, by kind. */
  stored: Record<string, number>
  /** What was looked at afterwards, and had nothing of the tenant's. */
  checks: string[]
  /** Those that stay, because another tenant has the same bytes. */
  shared_blobs: number
  /** Where its data may still be. */
  not_covered: string[]
}
