/** What kind of error it is. Later servers may add more. */
export type Reason = keyof typeof classes | 'command_failed' | 'output_lost' | 'verification_failed' | (string & {})

/** What an error has beside its message. */
export interface ErrorDetails extends ErrorOptions {
  retryAfterMs?: number
}

/** The base of this package's errors. A call that is aborted throws its signal's reason instead. */
export class ForkpenError extends Error {
  readonly reason: Reason
  /** If set, when the same call may succeed. */
  readonly retryAfterMs?: number

  constructor(reason: Reason, message: string, details: ErrorDetails = {}) {
    super(message, details)
    this.name = new.target.name
    this.reason = reason
    this.retryAfterMs = details.retryAfterMs
  }
}

function withReason(reason: string): new (message: string, details?: ErrorDetails) => ForkpenError {
  return class extends ForkpenError {
    constructor(message: string, details?: ErrorDetails) {
      super(reason, message, details)
    }
  }
}

/** The request is wrong. */
export class InvalidError extends withReason('invalid') {}
/** The request, or what it gave, passes a limit of size. */
export class TooLargeError extends withReason('too_large') {}
/** There is no such thing, or it is another tenant's. */
export class NotFoundError extends withReason('not_found') {}
/** The name is taken. */
export class ExistsError extends withReason('exists') {}
/** The state of the thing does not allow it. */
export class ConflictError extends withReason('conflict') {}
/** The call has no valid key. */
export class UnauthenticatedError extends withReason('unauthenticated') {}
/** The caller may not do it. Some calls are only for the local socket. */
export class DeniedError extends withReason('denied') {}
/** This server cannot do it, or cannot enforce it. */
export class UnsupportedError extends withReason('unsupported') {}
/** The machine is full. See `retryAfterMs`. */
export class BusyError extends withReason('busy') {}
/** The server's disk is full, or the sandbox's. */
export class DiskFullError extends withReason('disk_full') {}
/** The server or the sandbox did not answer. The call may have taken effect. */
export class UnavailableError extends withReason('unavailable') {}
/** The template is being built. `templates.build` waits for it. */
export class BuildingError extends withReason('building') {}
/** The sandbox has ended. */
export class SandboxEndedError extends withReason('ended') {}
/** The sandbox was paused, stopped or rolled back under the call, or its contract lets no call wake it. */
export class AsleepError extends withReason('asleep') {}
/** Saved memory cannot be restored, though the files may start. */
export class UnrestorableError extends withReason('unrestorable') {}
/** Saved files are damaged. */
export class DamagedError extends withReason('damaged') {}
/** A command's program is not there. */
export class NoProgramError extends withReason('no_program') {}
/** A command's program cannot be run. */
export class NotExecutableError extends withReason('not_executable') {}
/** The sandbox has no such user or group. */
export class UnknownUserError extends withReason('unknown_user') {}
/** The idempotency key was used for another request. */
export class KeyReusedError extends withReason('key_reused') {}
/** The tenant or the key holds all that it may. Ending something makes room. */
export class OverQuotaError extends withReason('over_quota') {}
/** A budget of the sandbox, or of a key, is spent. */
export class OverBudgetError extends withReason('over_budget') {}
/** The kill switch is on. `halts.list` says why. */
export class HaltedError extends withReason('halted') {}
/** The server has no GPU to give, or too few. One that is only taken is a `BusyError`. */
export class NoGpuError extends withReason('no_gpu') {}
/** A fault of the server, which is in its log. */
export class InternalError extends withReason('internal') {}

const classes = {
  invalid: InvalidError,
  too_large: TooLargeError,
  not_found: NotFoundError,
  exists: ExistsError,
  conflict: ConflictError,
  unauthenticated: UnauthenticatedError,
  denied: DeniedError,
  unsupported: UnsupportedError,
  busy: BusyError,
  disk_full: DiskFullError,
  unavailable: UnavailableError,
  building: BuildingError,
  ended: SandboxEndedError,
  asleep: AsleepError,
  unrestorable: UnrestorableError,
  damaged: DamagedError,
  no_program: NoProgramError,
  not_executable: NotExecutableError,
  unknown_user: UnknownUserError,
  key_reused: KeyReusedError,
  over_quota: OverQuotaError,
  over_budget: OverBudgetError,
  halted: HaltedError,
  no_gpu: NoGpuError,
  internal: InternalError,
}

/** Makes the error of a reason's class, or a plain ForkpenError for a reason that this version does not know. */
export function errorFor(reason: Reason, message: string, details?: ErrorDetails): ForkpenError {
  if (!Object.hasOwn(classes, reason)) return new ForkpenError(reason, message, details)
  return new classes[reason as keyof typeof classes](message, details)
}
