"""These fail when the API gains something that the client lacks."""

import json
import os
import re
import typing
from pathlib import Path

from support import ROOT

import forkpen

# Calls that no method wraps, and why.
LEFT_TO_RPC = {
    "CommandService/RunCommand": "commands.run reads a stream instead, which can be attached to again",
    "JobService/CreateJob": "the CLI reads tasks, with `forkpen job run` and `job prepare`",
    "MicroService/Eval": "eval reads a stream instead, which brings the calls of its functions",
    "NodeService/DrainNode": "an operator's",
    "NodeService/ForgetNode": "an operator's",
    "NodeService/ListNodes": "an operator's",
    "ServerService/Backup": "an operator's",
    "ServerService/Collect": "an operator's",
    "ServerService/Shutdown": "an operator's",
    "ConsoleService/SignIn": "the console's",
    "ConsoleService/AttendRepository": "the console's",
    "ConsoleService/AnswerErrand": "the console's",
    "ConsoleService/RunErrand": "the console's",
    "ContractService/ExplainContract": "the console's",
    "EvidenceService/VerifyReceipt": "the console's",
    "JobService/ListTrials": "the console's",
    "JobService/GetRewards": "the console's",
    "SandboxService/ListSamples": "the console's",
    "SandboxService/ListProcesses": "the console's",
}
# Calls that have no stub either.
OUT_OF_REACH = {"SandboxService/ConnectPort": "it sends and receives at once, which httpx cannot"}


def calls():
    """Yields each call in the .proto files, with the path of its stub below `rpc`."""

    def snake(name):
        return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()

    for file in (ROOT / "proto/forkpen/v1").glob("*.proto"):
        for service, body in re.findall(r"^service (\w+) \{(.*?)^\}", file.read_text(), re.M | re.S):
            for method in re.findall(r"^\s*rpc (\w+)", body, re.M):
                yield f"{service}/{method}", snake(service.removesuffix("Service")), snake(method)


def test_every_call_is_wrapped_or_listed():
    source = "".join(file.read_text() for file in (Path(forkpen.__file__).parent / "_async").glob("*.py"))
    unwrapped = {name for name, service, method in calls() if f"rpc.{service}.{method}(" not in source}
    assert unwrapped == LEFT_TO_RPC.keys() | OUT_OF_REACH.keys()


def test_every_call_has_a_stub():
    for rpc in (forkpen.Forkpen().rpc, forkpen.AsyncForkpen().rpc):
        assert {name for name, service, method in calls() if not hasattr(getattr(rpc, service, None), method)} == OUT_OF_REACH.keys()


def test_every_reason_has_a_class():
    reasons = set(re.findall(r'Reason = "(\w+)"', (ROOT / "client/errors.go").read_text()))
    own = {"timed_out", "output_lost", "command_failed", "build_failed", "fork_failed", "verification_failed"}
    assert {kind.reason for kind in forkpen.ForkpenError.__subclasses__() if hasattr(forkpen, kind.__name__)} == reasons | own


def test_every_key_of_a_contract_is_typed():
    def keys(kind, prefix):
        if typing.is_typeddict(kind):
            for name, inner in typing.get_type_hints(kind).items():
                yield prefix + name
                yield from keys(inner, f"{prefix}{name}.")
        for inner in typing.get_args(kind):
            yield from keys(inner, prefix)

    assert set(keys(forkpen.Contract, "")) == set(json.loads(os.environ["TEST_CONTRACT_KEYS"]))
