# Generated from proto/forkpen/v1 by `scripts/python.sh generate`. Do not edit.
"""What the server says of things, as plain values. A later server may give words that these Literals lack."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, cast

from forkpen import _values
from forkpen.contract import Contract
from forkpen.v1 import (
    approval_pb2,
    code_pb2,
    command_pb2,
    contract_pb2,
    desktop_pb2,
    evidence_pb2,
    file_pb2,
    job_pb2,
    micro_pb2,
    network_pb2,
    sandbox_pb2,
    secret_pb2,
    server_pb2,
    snapshot_pb2,
    supervisor_pb2,
    template_pb2,
    tenant_pb2,
    usage_pb2,
    volume_pb2,
)

__all__ = [
    "Approval",
    "Artifact",
    "Build",
    "BuildLogEntry",
    "BuildState",
    "Cause",
    "CleanupFailure",
    "CodeContext",
    "CodeError",
    "CodeResult",
    "CommandInfo",
    "ContractCheck",
    "Cost",
    "Decision",
    "Declarations",
    "DiskUse",
    "DiskUseItem",
    "Event",
    "Exit",
    "Fault",
    "FileChange",
    "FileInfo",
    "FileKind",
    "FileOp",
    "FunctionCall",
    "FunctionInfo",
    "Halt",
    "Job",
    "JobSettings",
    "Key",
    "KeyBudget",
    "KeyStatus",
    "Link",
    "Load",
    "ModelCall",
    "NamedContract",
    "NewHalt",
    "NewKey",
    "NewWebhook",
    "PublicKey",
    "Quota",
    "Resources",
    "SandboxInfo",
    "Score",
    "Screenshot",
    "Secret",
    "Service",
    "ServiceInfo",
    "Snapshot",
    "State",
    "Status",
    "Template",
    "Tenant",
    "Timing",
    "Trial",
    "TrialStep",
    "Usage",
    "UsageRow",
    "VolumeInfo",
    "Webhook",
]

_STATE_WORDS = {1: "starting", 2: "running", 3: "ending", 4: "ended", 5: "pausing", 6: "paused", 7: "stopping", 8: "stopped", 9: "resuming"}
State = Literal["starting", "running", "ending", "ended", "pausing", "paused", "stopping", "stopped", "resuming"]

_CAUSE_WORDS = {
    1: "exited",
    2: "signalled",
    3: "timed_out",
    4: "out_of_memory",
    5: "deleted",
    6: "guest_fault",
    7: "platform_fault",
    8: "over_budget",
    9: "halted",
    10: "node_lost",
}
Cause = Literal[
    "exited", "signalled", "timed_out", "out_of_memory", "deleted", "guest_fault", "platform_fault", "over_budget", "halted", "node_lost"
]
"""Cause says why a command or a sandbox ended."""

_FILE_KIND_WORDS = {1: "file", 2: "directory", 3: "symlink", 4: "other"}
FileKind = Literal["file", "directory", "symlink", "other"]

_FILE_OP_WORDS = {1: "create", 2: "write", 3: "remove", 4: "rename", 5: "chmod"}
FileOp = Literal["create", "write", "remove", "rename", "chmod"]

_BUILD_STATE_WORDS = {1: "waiting", 2: "building", 3: "ready", 4: "failed", 5: "cancelled"}
BuildState = Literal["waiting", "building", "ready", "failed", "cancelled"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Approval:
    """An Approval is a request that the gateway holds, or held. All of the request is a guest's text."""

    id: str
    sandbox: str
    sandbox_name: str
    state: str
    """"pending", "allowed", "denied", "expired", or "withdrawn" if its sender left."""
    method: str
    url: str
    """With its query only while it is pending, and for those who may decide."""
    headers: list[str]
    """As "Name: value". A secret is there as its placeholder, and so are the headers that the contract sets."""
    body: bytes = field(repr=False)
    """All of it: a request with more than 1 MiB is refused, not held."""
    body_size: int
    digest: str
    """SHA-256, in hex, of the method, URL, headers and body. The evidence has it too."""
    reason: str
    """The rule that holds it."""
    created_at: datetime
    expires_at: datetime | None
    decided_by: str
    granted_path: str
    """If it was allowed for the sandbox: the pattern of the paths that the same method and host now reach unasked."""

    @classmethod
    def _of(cls, m: approval_pb2.Approval) -> Approval:
        return cls(
            id=m.id,
            sandbox=m.sandbox,
            sandbox_name=m.sandbox_name,
            state=m.state,
            method=m.method,
            url=m.url,
            headers=list(m.headers),
            body=m.body,
            body_size=m.body_size,
            digest=m.digest,
            reason=m.reason,
            created_at=_values.moment(m.created_at),
            expires_at=_values.moment(m.expires_at) if m.HasField("expires_at") else None,
            decided_by=m.decided_by,
            granted_path=m.granted_path,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class CodeResult:
    """A CodeResult is one value, in each form that it has."""

    main: bool
    """It is the value of the cell's last expression, not something that the cell displayed."""
    text: str
    html: str
    markdown: str
    svg: str
    latex: str
    javascript: str
    png: bytes = field(repr=False)
    jpeg: bytes = field(repr=False)
    pdf: bytes = field(repr=False)
    json: Any
    """These are JSON: a list or a mapping, a table by columns, a chart, and other media types."""
    data: Any
    chart: Any
    extra: Any

    @classmethod
    def _of(cls, m: code_pb2.CodeResult) -> CodeResult:
        return cls(
            main=m.main,
            text=m.text,
            html=m.html,
            markdown=m.markdown,
            svg=m.svg,
            latex=m.latex,
            javascript=m.javascript,
            png=m.png,
            jpeg=m.jpeg,
            pdf=m.pdf,
            json=_values.parsed(m.json),
            data=_values.parsed(m.data),
            chart=_values.parsed(m.chart),
            extra=_values.parsed(m.extra),
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class CodeError:
    name: str
    value: str
    traceback: str

    @classmethod
    def _of(cls, m: code_pb2.CodeError) -> CodeError:
        return cls(name=m.name, value=m.value, traceback=m.traceback)


@dataclass(frozen=True, kw_only=True, slots=True)
class CodeContext:
    id: str
    language: str
    dir: str

    @classmethod
    def _of(cls, m: code_pb2.CodeContext) -> CodeContext:
        return cls(id=m.id, language=m.language, dir=m.dir)


@dataclass(frozen=True, kw_only=True, slots=True)
class Resources:
    cpu: float
    memory_bytes: int
    disk_bytes: int
    processes: int
    gpus: int

    @classmethod
    def _of(cls, m: sandbox_pb2.Resources) -> Resources:
        return cls(cpu=m.cpu, memory_bytes=m.memory_bytes, disk_bytes=m.disk_bytes, processes=m.processes, gpus=m.gpus)


@dataclass(frozen=True, kw_only=True, slots=True)
class SandboxInfo:
    id: str
    name: str
    state: State
    cause: Cause | None
    cause_detail: str
    """Why it ended, or why it sleeps."""
    template: str
    build: str
    """The ID of the template's build that it started from."""
    resources: Resources
    contract: Contract
    """The contract in force, as JSON, with its defaults filled in."""
    labels: dict[str, str]
    limits_enforced: bool
    """False on a server started with --no-limits: CPU and memory are not held."""
    pooled: bool
    """Whether it came from a warm pool."""
    created_at: datetime
    deadline: datetime | None
    ended_at: datetime | None
    disk_quota: str
    """For a workspace, how its disk's size is held: "hard" or "watched"."""
    parent: str
    """The snapshot that it last started from, or was saved as."""
    since: datetime | None
    """When it last began to run, or to sleep."""
    kept_until: datetime | None
    """When it will be deleted if nothing wakes it."""
    contract_revision: int
    """It counts the changes to its contract, from 1."""
    creator: str
    """The ID of the key that made it, or "local"."""
    source_sandbox: str
    """The sandbox whose state it began with, as a fork or from a snapshot, and that snapshot. Either may be gone."""
    source_snapshot: str
    taken_over_by: str
    """While a person has taken it over: the ID of their key, or "local"."""
    node: str
    """The ID of the machine that it is on. Empty while it sleeps in a cluster's bucket."""

    @classmethod
    def _of(cls, m: sandbox_pb2.Sandbox) -> SandboxInfo:
        return cls(
            id=m.id,
            name=m.name,
            state=cast(State, _values.word(_STATE_WORDS, m.state)),
            cause=cast(Cause, _values.word(_CAUSE_WORDS, m.cause)) if m.cause else None,
            cause_detail=m.cause_detail,
            template=m.template,
            build=m.build,
            resources=Resources._of(m.resources),
            contract=_values.parsed(m.contract),
            labels=dict(m.labels),
            limits_enforced=m.limits_enforced,
            pooled=m.pooled,
            created_at=_values.moment(m.created_at),
            deadline=_values.moment(m.deadline) if m.HasField("deadline") else None,
            ended_at=_values.moment(m.ended_at) if m.HasField("ended_at") else None,
            disk_quota=m.disk_quota,
            parent=m.parent,
            since=_values.moment(m.since) if m.HasField("since") else None,
            kept_until=_values.moment(m.kept_until) if m.HasField("kept_until") else None,
            contract_revision=m.contract_revision,
            creator=m.creator,
            source_sandbox=m.source_sandbox,
            source_snapshot=m.source_snapshot,
            taken_over_by=m.taken_over_by,
            node=m.node,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    seq: int
    """From 1, within its sandbox."""
    time: datetime
    type: str
    actor: str
    """A key's ID, "local" or "server"."""
    fields: dict[str, str]
    line: str = field(repr=False)
    """The whole event as one line of JSON, which has the SHA-256 of the line before. These bytes are what a receipt vouches for."""

    @classmethod
    def _of(cls, m: sandbox_pb2.Event) -> Event:
        return cls(seq=m.seq, time=_values.moment(m.time), type=m.type, actor=m.actor, fields=dict(m.fields), line=m.line)


@dataclass(frozen=True, kw_only=True, slots=True)
class Load:
    """A Load is what a sandbox uses, beside its limits. CPU and memory are 0 where limits are not enforced."""

    id: str
    name: str
    template: str
    cpu_time: timedelta | None
    """Since it last began to run."""
    cpu_limit: float
    """In cores."""
    memory: int
    """In bytes. The memory is what cannot be reclaimed, and the disk is as of some seconds ago."""
    memory_limit: int
    disk: int
    disk_limit: int

    @classmethod
    def _of(cls, m: sandbox_pb2.Load) -> Load:
        return cls(
            id=m.id,
            name=m.name,
            template=m.template,
            cpu_time=m.cpu_time.ToTimedelta() if m.HasField("cpu_time") else None,
            cpu_limit=m.cpu_limit,
            memory=m.memory,
            memory_limit=m.memory_limit,
            disk=m.disk,
            disk_limit=m.disk_limit,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class CommandInfo:
    id: int
    """From 1, within its sandbox."""
    pid: int
    args: list[str]
    user: str
    terminal: bool
    started_at: datetime
    exit: Exit | None
    """Absent while it runs."""

    @classmethod
    def _of(cls, m: command_pb2.Command) -> CommandInfo:
        return cls(
            id=m.id,
            pid=m.pid,
            args=list(m.args),
            user=m.user,
            terminal=m.terminal,
            started_at=_values.moment(m.started_at),
            exit=Exit._of(m.exit) if m.HasField("exit") else None,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Exit:
    cause: Cause
    code: int
    """What a shell would show: the exit status, or 128 plus the signal. It is
    -1 if the sandbox ended first."""
    signal: int
    detail: str
    """The cause in words, with the limit that was met."""

    @classmethod
    def _of(cls, m: command_pb2.Exit) -> Exit:
        return cls(cause=cast(Cause, _values.word(_CAUSE_WORDS, m.cause)), code=m.code, signal=m.signal, detail=m.detail)


@dataclass(frozen=True, kw_only=True, slots=True)
class NamedContract:
    name: str
    contract: Contract
    """As JSON. A key that cannot run sandboxes gets it without what may be a credential."""
    version: int
    """It counts the saves."""
    actor: str
    updated_at: datetime

    @classmethod
    def _of(cls, m: contract_pb2.NamedContract) -> NamedContract:
        return cls(
            name=m.name, contract=_values.parsed(m.contract), version=m.version, actor=m.actor, updated_at=_values.moment(m.updated_at)
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class ContractCheck:
    effective: Contract
    """What a sandbox would get, as JSON: with defaults, and narrowed by every ceiling."""
    problems: list[str]
    """Each is enough for a create to be refused."""
    warnings: list[str]
    """Where it would be honoured less firmly than it could be, or only after a wait."""
    ceilings: list[str]
    """Whose ceilings bind the caller, such as "the server", "tenant acme" and "key ID (ci)"."""

    @classmethod
    def _of(cls, m: contract_pb2.CheckContractResponse) -> ContractCheck:
        return cls(effective=_values.parsed(m.effective), problems=list(m.problems), warnings=list(m.warnings), ceilings=list(m.ceilings))


@dataclass(frozen=True, kw_only=True, slots=True)
class Screenshot:
    """A picture of the whole screen, with the pointer."""

    image: bytes = field(repr=False)
    format: str
    width: int
    height: int

    @classmethod
    def _of(cls, m: desktop_pb2.TakeScreenshotResponse) -> Screenshot:
        return cls(image=m.image, format=m.format, width=m.width, height=m.height)


@dataclass(frozen=True, kw_only=True, slots=True)
class PublicKey:
    pem: str
    """The Ed25519 key that verifies this server's receipts."""
    key_id: str

    @classmethod
    def _of(cls, m: evidence_pb2.GetPublicKeyResponse) -> PublicKey:
        return cls(pem=m.pem, key_id=m.key_id)


@dataclass(frozen=True, kw_only=True, slots=True)
class Artifact:
    path: str
    """Absolute, as in the sandbox. It is a guest's text."""
    size: int
    sha256: str

    @classmethod
    def _of(cls, m: evidence_pb2.Artifact) -> Artifact:
        return cls(path=m.path, size=m.size, sha256=m.sha256)


@dataclass(frozen=True, kw_only=True, slots=True)
class Webhook:
    id: str
    url: str
    types: list[str]
    """Types of event, such as "sandbox.ended" or "approval.*". With none, it gets all."""
    created_at: datetime
    waiting: int
    """The sandboxes whose events it has yet to take."""
    last_error: str
    """Why the last try failed, if it did."""
    given_up: int
    """How often events were given up on, after three days of tries."""

    @classmethod
    def _of(cls, m: evidence_pb2.Webhook) -> Webhook:
        return cls(
            id=m.id,
            url=m.url,
            types=list(m.types),
            created_at=_values.moment(m.created_at),
            waiting=m.waiting,
            last_error=m.last_error,
            given_up=m.given_up,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class NewWebhook:
    webhook: Webhook
    secret: str = field(repr=False)

    @classmethod
    def _of(cls, m: evidence_pb2.CreateWebhookResponse) -> NewWebhook:
        return cls(webhook=Webhook._of(m.webhook), secret=m.secret)


@dataclass(frozen=True, kw_only=True, slots=True)
class FileInfo:
    path: str
    kind: FileKind
    size: int
    mode: int
    """Permission bits, with setuid, setgid and sticky."""
    owner: str
    group: str
    modified_at: datetime
    link_target: str

    @classmethod
    def _of(cls, m: file_pb2.FileInfo) -> FileInfo:
        return cls(
            path=m.path,
            kind=cast(FileKind, _values.word(_FILE_KIND_WORDS, m.kind)),
            size=m.size,
            mode=m.mode,
            owner=m.owner,
            group=m.group,
            modified_at=_values.moment(m.modified_at),
            link_target=m.link_target,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class FileChange:
    name: str
    """Relative to the watched directory."""
    op: FileOp

    @classmethod
    def _of(cls, m: file_pb2.FileChange) -> FileChange:
        return cls(name=m.name, op=cast(FileOp, _values.word(_FILE_OP_WORDS, m.op)))


@dataclass(frozen=True, kw_only=True, slots=True)
class JobSettings:
    name: str
    attempts: int
    """Trials of each task. With 0 it runs none, and is only there for episodes."""
    concurrency: int
    """4 by default."""
    retries: int
    """How often a trial is tried again after a fault of the platform, or a model's rate limit."""
    contract: str
    """YAML or JSON, for every sandbox. The hosts that it allows are added to the agent's network only."""
    isolate_verifier: bool
    keep_failed: bool
    """Keep a snapshot of each trial that does not pass."""
    approve_before: list[str]
    """A person must approve before each of these: "agent", "verifier", or a step's name."""
    agent: str
    """These are only for the disclosure."""
    model: str
    source: str
    commit: str
    labels: dict[str, str]
    overrides: list[str]
    """What the job changed about its tasks, such as their timeouts."""

    @classmethod
    def _of(cls, m: job_pb2.JobSettings) -> JobSettings:
        return cls(
            name=m.name,
            attempts=m.attempts,
            concurrency=m.concurrency,
            retries=m.retries,
            contract=m.contract,
            isolate_verifier=m.isolate_verifier,
            keep_failed=m.keep_failed,
            approve_before=list(m.approve_before),
            agent=m.agent,
            model=m.model,
            source=m.source,
            commit=m.commit,
            labels=dict(m.labels),
            overrides=list(m.overrides),
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Job:
    id: str
    settings: JobSettings
    """With no contract: that may hold a password."""
    state: str
    """"running", "done", "cancelled", or "stopped" for the reason in detail."""
    detail: str
    tasks: int
    trials: int
    """Of its trials: all, those under way, those that are over, and of these the ones that passed or have no score."""
    running: int
    finished: int
    passed: int
    unscored: int
    created_at: datetime
    ended_at: datetime | None
    resumes: int
    """How often it has been resumed or run again."""

    @classmethod
    def _of(cls, m: job_pb2.Job) -> Job:
        return cls(
            id=m.id,
            settings=JobSettings._of(m.settings),
            state=m.state,
            detail=m.detail,
            tasks=m.tasks,
            trials=m.trials,
            running=m.running,
            finished=m.finished,
            passed=m.passed,
            unscored=m.unscored,
            created_at=_values.moment(m.created_at),
            ended_at=_values.moment(m.ended_at) if m.HasField("ended_at") else None,
            resumes=m.resumes,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Fault:
    """A Fault says why something did not go as it should. docs/jobs.md lists the causes."""

    cause: str
    detail: str
    sandbox: str
    """The sandbox that it happened in, if any."""

    @classmethod
    def _of(cls, m: job_pb2.Fault) -> Fault:
        return cls(cause=m.cause, detail=m.detail, sandbox=m.sandbox)


@dataclass(frozen=True, kw_only=True, slots=True)
class Timing:
    started_at: datetime | None
    ended_at: datetime | None

    @classmethod
    def _of(cls, m: job_pb2.Timing) -> Timing:
        return cls(
            started_at=_values.moment(m.started_at) if m.HasField("started_at") else None,
            ended_at=_values.moment(m.ended_at) if m.HasField("ended_at") else None,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelCall:
    """A ModelCall is one as the gateway saw it. Input includes what was cached."""

    timing: Timing | None
    host: str
    model: str
    status: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int

    @classmethod
    def _of(cls, m: job_pb2.ModelCall) -> ModelCall:
        return cls(
            timing=Timing._of(m.timing) if m.HasField("timing") else None,
            host=m.host,
            model=m.model,
            status=m.status,
            input_tokens=m.input_tokens,
            cached_tokens=m.cached_tokens,
            output_tokens=m.output_tokens,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class TrialStep:
    name: str
    instruction: str
    rewards: dict[str, float]
    fault: Fault | None
    agent: Timing | None
    verifier: Timing | None
    agent_exit: Exit | None
    """Absent if it had no command."""
    verifier_mode: str
    """Where the verifier ran: "shared", "isolated" or "separate"; and in which sandbox."""
    verifier_sandbox: str
    model_calls: list[ModelCall]
    """The agent's."""

    @classmethod
    def _of(cls, m: job_pb2.StepResult) -> TrialStep:
        return cls(
            name=m.name,
            instruction=m.instruction,
            rewards=dict(m.rewards),
            fault=Fault._of(m.fault) if m.HasField("fault") else None,
            agent=Timing._of(m.agent) if m.HasField("agent") else None,
            verifier=Timing._of(m.verifier) if m.HasField("verifier") else None,
            agent_exit=Exit._of(m.agent_exit) if m.HasField("agent_exit") else None,
            verifier_mode=m.verifier_mode,
            verifier_sandbox=m.verifier_sandbox,
            model_calls=[ModelCall._of(item) for item in m.model_calls],
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    number: int
    """From 1 within the job. Attempt is from 1 within the task."""
    attempt: int
    task: str
    task_digest: str
    state: str
    """"waiting", "running", "scored" or "unscored"."""
    reward: float | None
    """The one of rewards that is named "reward", or else their mean. From 1 up, the trial has passed."""
    rewards: dict[str, float]
    fault: Fault | None
    discarded: list[Fault]
    """The tries before this one, which do not count."""
    steps: list[TrialStep]
    timing: Timing | None
    setup: Timing | None
    """Until it had its sandbox."""
    sandbox: str
    image: str
    """The digest of its root image."""
    kept_snapshot: str
    interventions: list[str]
    """What anyone but the job did to its sandboxes, approvals included."""
    harness: str
    """The version of the server that ran it."""

    @classmethod
    def _of(cls, m: job_pb2.Trial) -> Trial:
        return cls(
            number=m.number,
            attempt=m.attempt,
            task=m.task,
            task_digest=m.task_digest,
            state=m.state,
            reward=m.reward if m.HasField("reward") else None,
            rewards=dict(m.rewards),
            fault=Fault._of(m.fault) if m.HasField("fault") else None,
            discarded=[Fault._of(item) for item in m.discarded],
            steps=[TrialStep._of(item) for item in m.steps],
            timing=Timing._of(m.timing) if m.HasField("timing") else None,
            setup=Timing._of(m.setup) if m.HasField("setup") else None,
            sandbox=m.sandbox,
            image=m.image,
            kept_snapshot=m.kept_snapshot,
            interventions=list(m.interventions),
            harness=m.harness,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Score:
    reward: float
    rewards: dict[str, float]
    fault: Fault | None
    """Why the reward is 0, if the verifier did not say so itself."""
    output: str
    """What the verifier printed: its two ends, if that is over 64 KiB."""

    @classmethod
    def _of(cls, m: job_pb2.ScoreEpisodeResponse) -> Score:
        return cls(reward=m.reward, rewards=dict(m.rewards), fault=Fault._of(m.fault) if m.HasField("fault") else None, output=m.output)


@dataclass(frozen=True, kw_only=True, slots=True)
class FunctionInfo:
    """A Function takes one JSON value, and returns one."""

    name: str
    """NAME or GROUP.NAME."""
    description: str
    input_schema: Any
    """JSON Schemas, which are checked on each call. Without one, anything passes."""
    output_schema: Any

    @classmethod
    def _of(cls, m: micro_pb2.Function) -> FunctionInfo:
        return cls(
            name=m.name,
            description=m.description,
            input_schema=_values.parsed(m.input_schema),
            output_schema=_values.parsed(m.output_schema),
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class FunctionCall:
    function: str
    input: Any
    """JSON. Each is empty once the run's calls have had 4 MiB of them."""
    output: Any
    error: str
    """Why it has no output, if it failed or was cut off."""
    took: timedelta

    @classmethod
    def _of(cls, m: micro_pb2.FunctionCall) -> FunctionCall:
        return cls(
            function=m.function, input=_values.parsed(m.input), output=_values.parsed(m.output), error=m.error, took=m.took.ToTimedelta()
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Declarations:
    functions: list[FunctionInfo]
    typescript: str
    """Their declarations, for a prompt."""
    python: str

    @classmethod
    def _of(cls, m: micro_pb2.ListFunctionsResponse) -> Declarations:
        return cls(functions=[FunctionInfo._of(item) for item in m.functions], typescript=m.typescript, python=m.python)


@dataclass(frozen=True, kw_only=True, slots=True)
class Decision:
    """Decisions that are alike are counted as one, which takes a new seq each time."""

    seq: int
    count: int
    first: datetime
    last: datetime
    allowed: bool
    protocol: str
    """"tcp", "udp" or "dns", or for a request "http" or "https"."""
    host: str
    port: int
    method: str
    path: str
    reason: str
    """The rule that decided, or why there was none."""
    remedy: str
    """The short form of a rule that would allow it, if one would."""
    secrets: list[str]
    """Those that were sent, as NAME@VERSION."""

    @classmethod
    def _of(cls, m: network_pb2.Decision) -> Decision:
        return cls(
            seq=m.seq,
            count=m.count,
            first=_values.moment(m.first),
            last=_values.moment(m.last),
            allowed=m.allowed,
            protocol=m.protocol,
            host=m.host,
            port=m.port,
            method=m.method,
            path=m.path,
            reason=m.reason,
            remedy=m.remedy,
            secrets=list(m.secrets),
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Link:
    url: str
    """For a sandbox whose ports are public it has no token, and does not expire."""
    expires_at: datetime | None

    @classmethod
    def _of(cls, m: network_pb2.SharePortResponse) -> Link:
        return cls(url=m.url, expires_at=_values.moment(m.expires_at) if m.HasField("expires_at") else None)


@dataclass(frozen=True, kw_only=True, slots=True)
class Secret:
    id: str
    name: str
    version: int
    hosts: list[str]
    """Names and wildcards. With none, it goes where a contract says, and serves only its owner and its grants."""
    owner: str
    """The ID of the key that made it, or "local"."""
    grants: list[str]
    created_at: datetime
    updated_at: datetime

    @classmethod
    def _of(cls, m: secret_pb2.Secret) -> Secret:
        return cls(
            id=m.id,
            name=m.name,
            version=m.version,
            hosts=list(m.hosts),
            owner=m.owner,
            grants=list(m.grants),
            created_at=_values.moment(m.created_at),
            updated_at=_values.moment(m.updated_at),
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Status:
    version: str
    url: str
    """Where the server listens on TCP."""
    pid: int
    limits_enforced: bool
    sandboxes: int
    max_sandboxes: int
    queued: int
    """Creates that wait for room."""
    pooled: int
    """Booted guests that wait for a create."""
    pool_size: int
    """The most that one pool holds."""
    warnings: list[str]
    arch: str
    """Which images it can run, as OCI names it: amd64 or arm64."""
    preview_url: str
    """A sandbox's port is at PORT-ID, a dot, and this URL's host."""
    local_ca: str = field(repr=False)
    """The certificate, in PEM, by which clients can verify the server's TLS. Empty if the operator has given one."""
    listen: str
    """The address that it has bound, such as 0.0.0.0:7411."""
    disk_free: int
    """The bytes of the disk that the home is on."""
    disk_size: int
    gpus: int
    """The GPUs that it may give to sandboxes, and those of them that none has."""
    gpus_free: int

    @classmethod
    def _of(cls, m: server_pb2.GetStatusResponse) -> Status:
        return cls(
            version=m.version,
            url=m.url,
            pid=m.pid,
            limits_enforced=m.limits_enforced,
            sandboxes=m.sandboxes,
            max_sandboxes=m.max_sandboxes,
            queued=m.queued,
            pooled=m.pooled,
            pool_size=m.pool_size,
            warnings=list(m.warnings),
            arch=m.arch,
            preview_url=m.preview_url,
            local_ca=m.local_ca,
            listen=m.listen,
            disk_free=m.disk_free,
            disk_size=m.disk_size,
            gpus=m.gpus,
            gpus_free=m.gpus_free,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class CleanupFailure:
    """A CleanupFailure stands until the clean-up, which is tried again and again, succeeds."""

    what: str
    error: str
    since: datetime

    @classmethod
    def _of(cls, m: server_pb2.CleanupFailure) -> CleanupFailure:
        return cls(what=m.what, error=m.error, since=_values.moment(m.since))


@dataclass(frozen=True, kw_only=True, slots=True)
class DiskUse:
    items: list[DiskUseItem]
    """Largest first. The scratch disks of sandboxes that run are not among them."""
    failures: list[CleanupFailure]

    @classmethod
    def _of(cls, m: server_pb2.GetDiskUseResponse) -> DiskUse:
        return cls(items=[DiskUseItem._of(item) for item in m.items], failures=[CleanupFailure._of(item) for item in m.failures])


@dataclass(frozen=True, kw_only=True, slots=True)
class DiskUseItem:
    kind: str
    """"sandbox", "snapshot", "volume", "template", "cache", "artifacts", "jobs", "runtime", "vms" or "garbage"."""
    id: str
    name: str
    bytes: int

    @classmethod
    def _of(cls, m: server_pb2.GetDiskUseResponse.Item) -> DiskUseItem:
        return cls(kind=m.kind, id=m.id, name=m.name, bytes=m.bytes)


@dataclass(frozen=True, kw_only=True, slots=True)
class Snapshot:
    id: str
    name: str
    sandbox: str
    """What it was taken of, and that sandbox's snapshot before. Either may be gone."""
    parent: str
    memory: bool
    size_bytes: int
    """Were it to share nothing with others."""
    template: str
    created_at: datetime
    expires_at: datetime | None

    @classmethod
    def _of(cls, m: snapshot_pb2.Snapshot) -> Snapshot:
        return cls(
            id=m.id,
            name=m.name,
            sandbox=m.sandbox,
            parent=m.parent,
            memory=m.memory,
            size_bytes=m.size_bytes,
            template=m.template,
            created_at=_values.moment(m.created_at),
            expires_at=_values.moment(m.expires_at) if m.HasField("expires_at") else None,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Service:
    name: str
    command: str
    """/bin/sh reads it."""
    dir: str
    user: str

    @classmethod
    def _of(cls, m: supervisor_pb2.Service) -> Service:
        return cls(name=m.name, command=m.command, dir=m.dir, user=m.user)


@dataclass(frozen=True, kw_only=True, slots=True)
class ServiceInfo:
    service: Service
    running: bool
    """The rest is empty while the sandbox does not run."""
    restarts: int
    last_end: str
    commands: list[int]
    """The commands of its latest runs, oldest first. AttachCommand gives their output."""

    @classmethod
    def _of(cls, m: supervisor_pb2.ListServicesResponse.Item) -> ServiceInfo:
        return cls(service=Service._of(m.service), running=m.running, restarts=m.restarts, last_end=m.last_end, commands=list(m.commands))


@dataclass(frozen=True, kw_only=True, slots=True)
class Template:
    """A Template is a build that is ready."""

    name: str
    built_in: bool
    digest: str
    """Of the root image. Empty if a built-in template is not built yet."""
    size_bytes: int
    source: str
    """An imported image's ID, or the hash of a built-in template's recipe."""
    user: str
    workdir: str
    env: dict[str, str]
    created_at: datetime | None
    build: str
    tags: list[str]
    start: str

    @classmethod
    def _of(cls, m: template_pb2.Template) -> Template:
        return cls(
            name=m.name,
            built_in=m.built_in,
            digest=m.digest,
            size_bytes=m.size_bytes,
            source=m.source,
            user=m.user,
            workdir=m.workdir,
            env=dict(m.env),
            created_at=_values.moment(m.created_at) if m.HasField("created_at") else None,
            build=m.build,
            tags=list(m.tags),
            start=m.start,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Build:
    id: str
    name: str
    state: BuildState
    tags: list[str]
    """Those that point at it now."""
    created_at: datetime
    ended_at: datetime | None
    error: str
    """Why it is not ready, and that error's reason."""
    error_reason: str
    size_bytes: int

    @classmethod
    def _of(cls, m: template_pb2.Build) -> Build:
        return cls(
            id=m.id,
            name=m.name,
            state=cast(BuildState, _values.word(_BUILD_STATE_WORDS, m.state)),
            tags=list(m.tags),
            created_at=_values.moment(m.created_at),
            ended_at=_values.moment(m.ended_at) if m.HasField("ended_at") else None,
            error=m.error,
            error_reason=m.error_reason,
            size_bytes=m.size_bytes,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class BuildLogEntry:
    time: datetime
    level: str
    """"info" or "warn", or "debug" for what a command printed."""
    step: str
    message: str
    percent: int
    """If not 0, the entry begins a step, and the build is about so far."""

    @classmethod
    def _of(cls, m: template_pb2.BuildLogEntry) -> BuildLogEntry:
        return cls(time=_values.moment(m.time), level=m.level, step=m.step, message=m.message, percent=m.percent)


@dataclass(frozen=True, kw_only=True, slots=True)
class Quota:
    """A Quota limits what is held at once. 0 is no limit."""

    sandboxes: int
    """Of the sandboxes that are awake: their number, and the sums of their resources."""
    cpu: float
    memory_bytes: int
    storage_bytes: int
    """Volumes and durable disks at their full size; snapshots, sleepers, artifacts, templates and their cache as saved."""
    gpus: int
    """Of the sandboxes that are awake."""

    @classmethod
    def _of(cls, m: tenant_pb2.Quota) -> Quota:
        return cls(sandboxes=m.sandboxes, cpu=m.cpu, memory_bytes=m.memory_bytes, storage_bytes=m.storage_bytes, gpus=m.gpus)


@dataclass(frozen=True, kw_only=True, slots=True)
class Tenant:
    name: str
    ceiling: Contract | None
    """A contract, as JSON, or empty."""
    quota: Quota
    held: Quota
    """What it holds now."""
    created_at: datetime

    @classmethod
    def _of(cls, m: tenant_pb2.Tenant) -> Tenant:
        return cls(
            name=m.name,
            ceiling=_values.parsed(m.ceiling),
            quota=Quota._of(m.quota),
            held=Quota._of(m.held),
            created_at=_values.moment(m.created_at),
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class KeyBudget:
    """A KeyBudget is for all the sandboxes of a key and of those below it, over its life. 0 is no limit."""

    time: timedelta
    """The sum of the times that they have run."""
    cpu_time: timedelta
    egress_bytes: int
    creations: int
    """New sandboxes, forks too."""
    cost: float
    """US dollars, under the server's rate card."""

    @classmethod
    def _of(cls, m: tenant_pb2.KeyBudget) -> KeyBudget:
        return cls(
            time=m.time.ToTimedelta(), cpu_time=m.cpu_time.ToTimedelta(), egress_bytes=m.egress_bytes, creations=m.creations, cost=m.cost
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Key:
    id: str
    name: str
    tenant: str
    created_at: datetime
    role: str
    """"admin", "run", "read" or "approve"."""
    parent: str
    """The key that it is below."""
    expires_at: datetime | None
    ceiling: Contract | None
    """A contract, as JSON, or empty."""
    quota: Quota
    budget: KeyBudget
    confined: bool
    """Set if it has a parent, a ceiling, a quota or a budget. It then reaches only the sandboxes and snapshots
    that it, or a key below it, has made."""

    @classmethod
    def _of(cls, m: tenant_pb2.Key) -> Key:
        return cls(
            id=m.id,
            name=m.name,
            tenant=m.tenant,
            created_at=_values.moment(m.created_at),
            role=m.role,
            parent=m.parent,
            expires_at=_values.moment(m.expires_at) if m.HasField("expires_at") else None,
            ceiling=_values.parsed(m.ceiling),
            quota=Quota._of(m.quota),
            budget=KeyBudget._of(m.budget),
            confined=m.confined,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class NewKey:
    key: Key
    secret: str = field(repr=False)

    @classmethod
    def _of(cls, m: tenant_pb2.CreateKeyResponse) -> NewKey:
        return cls(key=Key._of(m.key), secret=m.secret)


@dataclass(frozen=True, kw_only=True, slots=True)
class KeyStatus:
    key: Key
    spent: KeyBudget
    held: Quota

    @classmethod
    def _of(cls, m: tenant_pb2.GetKeyResponse) -> KeyStatus:
        return cls(key=Key._of(m.key), spent=KeyBudget._of(m.spent), held=Quota._of(m.held))


@dataclass(frozen=True, kw_only=True, slots=True)
class Halt:
    id: str
    tenant: str
    """Empty if it is for every tenant."""
    scope: str
    """"sandbox", "label", "key", "tenant" or "all"."""
    value: str
    """A sandbox's ID, KEY=VALUE, or a key's ID."""
    reason: str
    actor: str
    created_at: datetime

    @classmethod
    def _of(cls, m: tenant_pb2.Halt) -> Halt:
        return cls(
            id=m.id, tenant=m.tenant, scope=m.scope, value=m.value, reason=m.reason, actor=m.actor, created_at=_values.moment(m.created_at)
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class NewHalt:
    halt: Halt
    sandboxes: list[str]
    """The IDs of those that were awake."""

    @classmethod
    def _of(cls, m: tenant_pb2.HaltResponse) -> NewHalt:
        return cls(halt=Halt._of(m.halt), sandboxes=list(m.sandboxes))


@dataclass(frozen=True, kw_only=True, slots=True)
class Usage:
    rows: list[UsageRow]
    """At most 100,000. A meter that stands at 0 has none."""
    rate_card: str
    """The name of the card that was asked for, or else of that which budgets of cost are held to."""
    costs: list[Cost]
    """The rest is set only if the request is priced."""
    leaves_out: list[str]
    """What the card does not count, and the names of the cards that come with the server."""
    rate_cards: list[str]

    @classmethod
    def _of(cls, m: usage_pb2.GetUsageResponse) -> Usage:
        return cls(
            rows=[UsageRow._of(item) for item in m.rows],
            rate_card=m.rate_card,
            costs=[Cost._of(item) for item in m.costs],
            leaves_out=list(m.leaves_out),
            rate_cards=list(m.rate_cards),
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Cost:
    """A Cost is that of a group's rows in one period."""

    tenant: str
    group: str
    period: datetime | None
    usd: float

    @classmethod
    def _of(cls, m: usage_pb2.Cost) -> Cost:
        return cls(tenant=m.tenant, group=m.group, period=_values.moment(m.period) if m.HasField("period") else None, usd=m.usd)


@dataclass(frozen=True, kw_only=True, slots=True)
class UsageRow:
    tenant: str
    group: str
    """The sandbox's ID, the key's, or the label's value."""
    period: datetime | None
    """When its period begins."""
    meter: str
    """"running", "cpu_active", "cpu_provisioned", "memory", "gpu", "disk", "snapshots", "volumes", "egress", "creations" or "runs"."""
    quantity: float
    unit: str
    """"second", "vcpu_second", "gib_second", "gpu_second", "byte" or "count"."""

    @classmethod
    def _of(cls, m: usage_pb2.UsageRow) -> UsageRow:
        return cls(
            tenant=m.tenant,
            group=m.group,
            period=_values.moment(m.period) if m.HasField("period") else None,
            meter=m.meter,
            quantity=m.quantity,
            unit=m.unit,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class VolumeInfo:
    id: str
    name: str
    size_bytes: int
    quota: str
    """How that size is held: "hard" or "watched"."""
    created_at: datetime

    @classmethod
    def _of(cls, m: volume_pb2.Volume) -> VolumeInfo:
        return cls(id=m.id, name=m.name, size_bytes=m.size_bytes, quota=m.quota, created_at=_values.moment(m.created_at))
