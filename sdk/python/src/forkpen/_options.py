"""The options of a new sandbox, which two methods take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

from forkpen import _values
from forkpen._values import Seconds
from forkpen.contract import Contract
from forkpen.models import Snapshot
from forkpen.v1 import sandbox_pb2


class CreateOptions(TypedDict, total=False):
    contract: Contract | str | None
    """A dict, or YAML or JSON text. The template and the options from `cpu` to `time_budget` override it."""
    contract_name: str
    """A saved contract, which lies below all that is given here."""
    cpu: float
    memory_bytes: int
    disk_bytes: int
    processes: int
    gpus: int
    time_budget: Seconds | None
    """When it passes, the sandbox ends, whatever else was said."""
    timeout: Seconds | None
    """A first deadline, which `set_timeout` can move."""
    name: str
    get_or_create: bool
    """If a sandbox of this name is alive, return it as it is."""
    labels: Mapping[str, str] | None
    env: Mapping[str, str] | None
    idempotency_key: str
    """The same key and options give the same sandbox, however often they are sent."""
    snapshot: Snapshot | str
    """One to start from, or its ID or name."""
    files_only: bool
    """Boot afresh from the snapshot's files, even if it has memory."""


def snapshot_id(snapshot: Snapshot | str) -> str:
    return snapshot.id if isinstance(snapshot, Snapshot) else snapshot


def create_request(template: str, options: CreateOptions) -> sandbox_pb2.CreateSandboxRequest:
    if unknown := sorted(options.keys() - CreateOptions.__optional_keys__):
        raise TypeError(f"create() got an unexpected keyword argument {unknown[0]!r}")
    return sandbox_pb2.CreateSandboxRequest(
        template=template,
        contract=_values.contract_text(options.get("contract")),
        contract_name=options.get("contract_name"),
        resources=sandbox_pb2.Resources(
            cpu=options.get("cpu"),
            memory_bytes=options.get("memory_bytes"),
            disk_bytes=options.get("disk_bytes"),
            processes=options.get("processes"),
            gpus=options.get("gpus"),
        ),
        time_budget=_values.duration(options.get("time_budget")),
        timeout=_values.duration(options.get("timeout")),
        name=options.get("name"),
        get_or_create=options.get("get_or_create", False),
        labels=options.get("labels"),
        env=options.get("env"),
        idempotency_key=options.get("idempotency_key"),
        snapshot=snapshot_id(options.get("snapshot", "")),
        files_only=options.get("files_only", False),
    )
