"""What the client raises: a class for each reason that the server gives, and a few of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forkpen._results import CommandResult
    from forkpen.models import Build

__all__ = [
    "AsleepError",
    "BuildError",
    "BuildingError",
    "BusyError",
    "CommandFailedError",
    "ConflictError",
    "DamagedError",
    "DeniedError",
    "DiskFullError",
    "ExistsError",
    "ForkError",
    "ForkpenError",
    "HaltedError",
    "InternalError",
    "InvalidError",
    "KeyReusedError",
    "NoGpuError",
    "NoProgramError",
    "NotExecutableError",
    "NotFoundError",
    "OutputLostError",
    "OverBudgetError",
    "OverQuotaError",
    "SandboxEndedError",
    "TimedOutError",
    "TooLargeError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnknownUserError",
    "UnrestorableError",
    "UnsupportedError",
    "VerificationError",
]


class ForkpenError(Exception):
    """The base of them all. A reason that this client does not know is raised as this class."""

    reason: str = ""
    retry_after: float | None = None
    """In how many seconds the same call may succeed, if the server said."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.message), self.__dict__


def _unpickle(kind: type[ForkpenError], message: str) -> ForkpenError:
    error = kind.__new__(kind)
    ForkpenError.__init__(error, message)
    return error


class InvalidError(ForkpenError):
    """The request is wrong."""

    reason = "invalid"


class TooLargeError(ForkpenError):
    """The request, or what came back, passes a limit of size."""

    reason = "too_large"


class NotFoundError(ForkpenError):
    """There is no such thing, or it is another tenant's."""

    reason = "not_found"


class ExistsError(ForkpenError):
    """The name is taken."""

    reason = "exists"


class ConflictError(ForkpenError):
    """The state of the thing does not allow it."""

    reason = "conflict"


class UnauthenticatedError(ForkpenError):
    """The call had no valid API key."""

    reason = "unauthenticated"


class DeniedError(ForkpenError):
    """The caller may not do this."""

    reason = "denied"


class UnsupportedError(ForkpenError):
    """This server cannot enforce it, or has no such call."""

    reason = "unsupported"


class BusyError(ForkpenError):
    """The machine is full. `retry_after` says when to try again."""

    reason = "busy"


class DiskFullError(ForkpenError):
    """The server's disk is full, or the sandbox's."""

    reason = "disk_full"


class UnavailableError(ForkpenError):
    """The server or the sandbox did not answer. The call may have taken effect."""

    reason = "unavailable"


class BuildingError(ForkpenError):
    """A built-in template is being built. `templates.build(name)` waits for it."""

    reason = "building"


class SandboxEndedError(ForkpenError):
    """The sandbox has ended."""

    reason = "ended"


class AsleepError(ForkpenError):
    """The sandbox was paused, stopped or rolled back under the call, or its contract lets no call wake it."""

    reason = "asleep"


class UnrestorableError(ForkpenError):
    """Saved memory cannot be restored, though the files may start."""

    reason = "unrestorable"


class DamagedError(ForkpenError):
    """The saved files are damaged."""

    reason = "damaged"


class NoProgramError(ForkpenError):
    """The command's program is not in the sandbox."""

    reason = "no_program"


class NotExecutableError(ForkpenError):
    """The command's program cannot be run."""

    reason = "not_executable"


class UnknownUserError(ForkpenError):
    """The sandbox has no such user."""

    reason = "unknown_user"


class KeyReusedError(ForkpenError):
    """The idempotency key was used for another request."""

    reason = "key_reused"


class OverQuotaError(ForkpenError):
    """The tenant or the key holds all that it may. Ending something makes room."""

    reason = "over_quota"


class OverBudgetError(ForkpenError):
    """A budget of the sandbox, or of a key, is spent."""

    reason = "over_budget"


class HaltedError(ForkpenError):
    """The kill switch is on. `halts.list` says why."""

    reason = "halted"


class NoGpuError(ForkpenError):
    """The server has no GPU to give, or too few. One that is only taken is a `BusyError`."""

    reason = "no_gpu"


class InternalError(ForkpenError):
    """A fault of the server, which is in its log."""

    reason = "internal"


class TimedOutError(ForkpenError, TimeoutError):
    """The time that the caller gave a call has passed. A command's own timeout is a result instead."""

    reason = "timed_out"


_BY_REASON = {kind.reason: kind for kind in ForkpenError.__subclasses__()}


def _for_reason(reason: str, message: str) -> ForkpenError:
    error = _BY_REASON.get(reason, ForkpenError)(message)
    error.reason = reason
    return error


class OutputLostError(ForkpenError):
    """Some of a command's output was dropped while nobody read it. Reading on gives what came after."""

    reason = "output_lost"

    def __init__(self, command: int, lost: int) -> None:
        super().__init__(f"{lost} bytes of command {command}'s output were dropped while nobody read them; pass on_lost to allow that")
        self.lost = lost


class CommandFailedError(ForkpenError):
    """A command that was run with `check=True` did not succeed."""

    reason = "command_failed"

    def __init__(self, result: CommandResult) -> None:
        super().__init__(f"the command failed: {result.detail}\n{result.stderr[-2000:]}".rstrip())
        self.result = result


class BuildError(ForkpenError):
    """A build failed, or was cancelled. The message ends with the last output of its last step."""

    reason = "build_failed"

    def __init__(self, build: Build, output: list[str]) -> None:
        super().__init__("\n  ".join([build.error or f"the build was {build.state}", *output]))
        self.build = build


class ForkError(ForkpenError):
    """Only some copies could be made. `sandboxes` has those, which run, and `errors` has an error for each of the rest."""

    reason = "fork_failed"

    def __init__(self, sandboxes: list[Any], errors: list[ForkpenError]) -> None:
        super().__init__(f"only {len(sandboxes)} of {len(sandboxes) + len(errors)} copies were made: {errors[0]}")
        self.sandboxes = sandboxes
        self.errors = errors


class VerificationError(ForkpenError):
    """A receipt, or its events, are not what the server signed."""

    reason = "verification_failed"
