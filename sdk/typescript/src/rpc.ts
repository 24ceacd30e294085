import { createClient, type Client, type Transport } from '@connectrpc/connect'

import { ApprovalService } from './gen/forkpen/v1/approval_pb.js'
import { CodeService } from './gen/forkpen/v1/code_pb.js'
import { CommandService } from './gen/forkpen/v1/command_pb.js'
import { ConsoleService } from './gen/forkpen/v1/console_pb.js'
import { ContractService } from './gen/forkpen/v1/contract_pb.js'
import { DesktopService } from './gen/forkpen/v1/desktop_pb.js'
import { EvidenceService, WebhookService } from './gen/forkpen/v1/evidence_pb.js'
import { FileService } from './gen/forkpen/v1/file_pb.js'
import { EpisodeService, JobService } from './gen/forkpen/v1/job_pb.js'
import { MicroService } from './gen/forkpen/v1/micro_pb.js'
import { NetworkService } from './gen/forkpen/v1/network_pb.js'
import { NodeService } from './gen/forkpen/v1/node_pb.js'
import { SandboxService } from './gen/forkpen/v1/sandbox_pb.js'
import { SecretService } from './gen/forkpen/v1/secret_pb.js'
import { ServerService } from './gen/forkpen/v1/server_pb.js'
import { SnapshotService } from './gen/forkpen/v1/snapshot_pb.js'
import { SupervisorService } from './gen/forkpen/v1/supervisor_pb.js'
import { TemplateService } from './gen/forkpen/v1/template_pb.js'
import { HaltService, KeyService, TenantService } from './gen/forkpen/v1/tenant_pb.js'
import { UsageService } from './gen/forkpen/v1/usage_pb.js'
import { VolumeService } from './gen/forkpen/v1/volume_pb.js'

// Each is under its own name, less "Service".
const services = {
  approval: ApprovalService,
  code: CodeService,
  command: CommandService,
  console: ConsoleService,
  contract: ContractService,
  desktop: DesktopService,
  episode: EpisodeService,
  evidence: EvidenceService,
  file: FileService,
  halt: HaltService,
  job: JobService,
  key: KeyService,
  micro: MicroService,
  network: NetworkService,
  node: NodeService,
  sandbox: SandboxService,
  secret: SecretService,
  server: ServerService,
  snapshot: SnapshotService,
  supervisor: SupervisorService,
  template: TemplateService,
  tenant: TenantService,
  usage: UsageService,
  volume: VolumeService,
  webhook: WebhookService,
}

/** The generated client of each service. They throw this package's errors, whose `cause` is Connect's. */
export type Rpc = { readonly [Name in keyof typeof services]: Client<(typeof services)[Name]> }

export function createRpc(transport: Transport): Rpc {
  return Object.fromEntries(Object.entries(services).map(([name, service]) => [name, createClient(service, transport)])) as Rpc
}
