// The limits of tenants and keys.

import type { MessageInitShape } from '@bufbuild/protobuf'

import { InvalidError } from './errors.js'
import * as pb from './gen/forkpen/v1/tenant_pb.js'
import { duration, int64, plain, type Plain } from './plain.js'

/** What may be held at once, where 0 is no limit; or what is held. */
export interface Quota extends Plain<pb.Quota> {}

/** What all the sandboxes of a key and of those below it may use, where 0 is no limit; or what they have used. */
export interface KeyBudget extends Omit<Plain<pb.KeyBudget>, 'time' | 'cpuTime'> {
  /** The sum of the times that they have run. */
  timeMs: number
  cpuTimeMs: number
}

/** A limit that is misspelt must not be left out. */
function refuseUnknown(name: string, rest: object): void {
  const [key] = Object.keys(rest)
  if (key !== undefined) throw new InvalidError(`a ${name} has no ${JSON.stringify(key)}`)
}

export function quotaMessage(quota?: Partial<Quota>): MessageInitShape<typeof pb.QuotaSchema> | undefined {
  if (!quota) return undefined
  const { sandboxes, cpu, memoryBytes, gpus, storageBytes, ...rest } = quota
  refuseUnknown('quota', rest)
  return {
    cpu, sandboxes: int64('sandboxes', sandboxes), memoryBytes: int64('memoryBytes', memoryBytes), gpus: int64('gpus', gpus),
    storageBytes: int64('storageBytes', storageBytes),
  }
}

export function budgetMessage(budget: Partial<KeyBudget> = {}): MessageInitShape<typeof pb.KeyBudgetSchema> {
  const { timeMs, cpuTimeMs, egressBytes, creations, cost, ...rest } = budget
  refuseUnknown("key's budget", rest)
  // The rest of a budget that is spent must not become no limit at all.
  const [spent] = Object.entries(budget).find(([, value]) => value === 0) ?? []
  if (spent) throw new InvalidError(`a budget's ${spent} must be above 0; leave it out for no limit`)
  return {
    cost, time: duration('timeMs', timeMs), cpuTime: duration('cpuTimeMs', cpuTimeMs),
    egressBytes: int64('egressBytes', egressBytes), creations: int64('creations', creations),
  }
}

export function budgetOf(message?: pb.KeyBudget): KeyBudget {
  const { time = 0, cpuTime = 0, ...rest } = plain(pb.KeyBudgetSchema, message)
  return { timeMs: time, cpuTimeMs: cpuTime, ...rest }
}
