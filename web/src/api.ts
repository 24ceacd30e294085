import { ConnectError, createClient } from '@connectrpc/connect'
import { createConnectTransport } from '@connectrpc/connect-web'
import { ApprovalService } from '#gen/approval'
import { CommandService } from '#gen/command'
import { ConsoleService } from '#gen/console'
import { ContractService } from '#gen/contract'
import { DesktopService } from '#gen/desktop'
import { EvidenceService } from '#gen/evidence'
import { FileService } from '#gen/file'
import { HaltService, TenantService } from '#gen/tenant'
import { JobService } from '#gen/job'
import { NetworkService } from '#gen/network'
import { ErrorInfoSchema, SandboxService } from '#gen/sandbox'
import { ServerService } from '#gen/server'
import { SnapshotService } from '#gen/snapshot'
import { TemplateService } from '#gen/template'
import { UsageService } from '#gen/usage'

import { reach } from './session'
import { lost } from './state'

const transport = createConnectTransport({ baseUrl: '/', useBinaryFormat: true, fetch: reach })

/** The server takes only the calls that internal/api/console/procedures.go lists. */
export const api = {
  approvals: createClient(ApprovalService, transport),
  commands: createClient(CommandService, transport),
  console: createClient(ConsoleService, transport),
  contracts: createClient(ContractService, transport),
  desktop: createClient(DesktopService, transport),
  evidence: createClient(EvidenceService, transport),
  files: createClient(FileService, transport),
  halts: createClient(HaltService, transport),
  jobs: createClient(JobService, transport),
  network: createClient(NetworkService, transport),
  sandboxes: createClient(SandboxService, transport),
  server: createClient(ServerService, transport),
  snapshots: createClient(SnapshotService, transport),
  templates: createClient(TemplateService, transport),
  tenants: createClient(TenantService, transport),
  usage: createClient(UsageService, transport),
}

/** The API's word for an error, such as "not_found". It is empty if the server gave no answer. */
export const reasonOf = (error: unknown): string => ConnectError.from(error).findDetails(ErrorInfoSchema)[0]?.reason ?? ''

export function messageOf(error: unknown): string {
  const text = lost.value && !reasonOf(error) ? 'the server cannot be reached' : ConnectError.from(error).rawMessage
  return text.charAt(0).toUpperCase() + text.slice(1)
}

export interface Collected {
  data: Uint8Array<ArrayBuffer>
  whole: boolean
}

/** Joins the data of a stream, and ends that after so many bytes. */
export async function collect(open: (options: { signal: AbortSignal }) => AsyncIterable<{ data: Uint8Array }>, most: number, signal?: AbortSignal): Promise<Collected> {
  const enough = new AbortController()
  const parts: Uint8Array<ArrayBuffer>[] = []
  let size = 0
  for await (const { data } of open({ signal: AbortSignal.any([enough.signal, ...(signal ? [signal] : [])]) })) {
    parts.push(data.slice())
    if ((size += data.length) > most) break
  }
  enough.abort()
  return { data: new Uint8Array(await new Blob(parts).slice(0, most).arrayBuffer()), whole: size <= most }
}
