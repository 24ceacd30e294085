"""A contract as a typed dict. Every key is optional, and the server checks every value.

A size is text such as "2GiB", and a duration text such as "1h30m".
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class Resources(TypedDict, total=False):
    cpu: float
    memory: str
    disk: str
    processes: int
    gpus: int


class Idle(TypedDict, total=False):
    after: str
    then: Literal["pause", "stop", "delete", "stay"]


class State(TypedDict, total=False):
    disk: Literal["scratch", "durable"]
    idle: Idle
    on_timeout: Literal["delete", "pause", "stop"]
    wake: Literal["always", "paused", "never"]
    on_wake: str
    keep: str


class Mount(TypedDict, total=False):
    volume: str
    host: str
    path: str
    read_only: bool
    protect: Sequence[str]


class Service(TypedDict, total=False):
    name: str
    command: str
    dir: str
    user: str


class Rule(TypedDict, total=False):
    preset: str
    host: str
    ports: Sequence[int | str]
    methods: Sequence[str]
    paths: Sequence[str]
    approval: Literal["required"]


class Header(TypedDict, total=False):
    host: str
    name: str
    value: str


class Proxy(TypedDict, total=False):
    url: str
    password: str
    ca: str
    server_name: str


class NetworkLimits(TypedDict, total=False):
    connections: int
    connection_rate: int
    bandwidth: str
    bytes: str
    approval_wait: str


class Network(TypedDict, total=False):
    """A rule may also be text, such as "pip", "db.example.com:5432" or "GET https://example.com/api/*"."""

    mode: Literal["closed", "ask", "open", "learn"]
    allow: Sequence[Rule | str]
    deny: Sequence[Rule | str]
    hold: Sequence[Rule | str]
    headers: Sequence[Header]
    proxy: Proxy
    limits: NetworkLimits


class Secret(TypedDict, total=False):
    name: str
    env: str
    hosts: Sequence[str]


class Push(TypedDict, total=False):
    repo: str
    refs: Sequence[str]
    delete: bool


class Git(TypedDict, total=False):
    """With push, even an empty one, the gateway refuses every other push that it sees."""

    push: Sequence[Push]


class Ingress(TypedDict, total=False):
    access: Literal["private", "public"]
    host: str
    https_ports: Sequence[int]


class Budget(TypedDict, total=False):
    time: str
    cpu_time: str
    egress: str
    forks: int
    cost: float


class Evidence(TypedDict, total=False):
    artifacts: Sequence[str]
    diff: bool
    executions: bool
    model_hosts: Sequence[str]


class Mcp(TypedDict, total=False):
    """A server, by a shell command that runs it in the sandbox or by its URL. With tools, only those can be called."""

    command: str
    url: str
    tools: Sequence[str]


class Function(TypedDict, total=False):
    """What programs of the micro runtime can call: a url, or the tools of an MCP server. It allows nothing that the network does not."""

    name: str
    description: str
    url: str
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    input: Mapping[str, Any]
    output: Mapping[str, Any]
    mcp: Mcp


class Contract(TypedDict, total=False):
    """What a sandbox may do."""

    version: Literal[1]
    name: str
    template: str
    isolation: Literal["gvisor", "vm"]
    resources: Resources
    state: State
    mounts: Sequence[Mount]
    services: Sequence[Service]
    network: Network
    secrets: Sequence[Secret | str]
    git: Git
    ingress: Ingress
    budget: Budget
    evidence: Evidence
    functions: Sequence[Function]
