"""The limits that a tenant or a key is given."""

from __future__ import annotations

from typing import TypedDict

from forkpen import _values
from forkpen._values import Seconds
from forkpen.errors import InvalidError
from forkpen.v1 import tenant_pb2


class QuotaOptions(TypedDict, total=False):
    """What may be held at once. What is left out, or is 0, has no limit."""

    sandboxes: int
    cpu: float
    memory_bytes: int
    gpus: int
    storage_bytes: int


class KeyBudgetOptions(TypedDict, total=False):
    """What all the sandboxes of a key, and of those below it, may use. What is left out has no limit, and 0 is refused."""

    time: Seconds
    """The sum of the times that they have run."""
    cpu_time: Seconds
    egress_bytes: int
    creations: int
    cost: float
    """In US dollars, under the server's rate card."""


def quota(options: QuotaOptions | None) -> tenant_pb2.Quota | None:
    if options is None:
        return None
    if unknown := sorted(options.keys() - QuotaOptions.__optional_keys__):
        raise InvalidError(f"a quota has no {unknown[0]!r}")
    return tenant_pb2.Quota(**options)


def budget(options: KeyBudgetOptions | None) -> tenant_pb2.KeyBudget | None:
    if options is None:
        return None
    if unknown := sorted(options.keys() - KeyBudgetOptions.__optional_keys__):
        raise InvalidError(f"a key's budget has no {unknown[0]!r}")
    # The rest of a budget that is spent must not become no limit at all.
    if spent := [name for name, value in options.items() if value is not None and not value]:
        raise InvalidError(f"a budget's {spent[0]} must be above 0; leave it out for no limit")
    return tenant_pb2.KeyBudget(
        time=_values.duration(options.get("time")),
        cpu_time=_values.duration(options.get("cpu_time")),
        egress_bytes=options.get("egress_bytes"),
        creations=options.get("creations"),
        cost=options.get("cost"),
    )
