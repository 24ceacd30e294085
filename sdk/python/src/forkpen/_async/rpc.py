# Generated from proto/forkpen/v1 by `scripts/python.sh generate`. Do not edit.
"""Every call of the API, in protobuf's own messages."""

from __future__ import annotations

from collections.abc import AsyncIterable

from forkpen._async.stream import AsyncStream
from forkpen._async.transport import AsyncTransport
from forkpen._values import Seconds
from forkpen.v1 import (
    approval_pb2,
    code_pb2,
    command_pb2,
    console_pb2,
    contract_pb2,
    desktop_pb2,
    evidence_pb2,
    file_pb2,
    job_pb2,
    micro_pb2,
    network_pb2,
    node_pb2,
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


class AsyncApprovalService:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def list_approvals(
        self, request: approval_pb2.ListApprovalsRequest, *, timeout: Seconds | None = None
    ) -> approval_pb2.ListApprovalsResponse:
        """ListApprovals lists the oldest first. It leaves out headers and bodies."""
        return await self._transport.call("forkpen.v1.ApprovalService/ListApprovals", request, approval_pb2.ListApprovalsResponse, timeout)

    async def get_approval(
        self, request: approval_pb2.GetApprovalRequest, *, timeout: Seconds | None = None
    ) -> approval_pb2.GetApprovalResponse:
        """GetApproval has the whole request while it is pending. It takes an approve or an admin key, as DecideApproval does."""
        return await self._transport.call("forkpen.v1.ApprovalService/GetApproval", request, approval_pb2.GetApprovalResponse, timeout)

    async def decide_approval(
        self, request: approval_pb2.DecideApprovalRequest, *, timeout: Seconds | None = None
    ) -> approval_pb2.DecideApprovalResponse:
        """A key that has made or used the sandbox cannot decide, nor can any that it has made."""
        return await self._transport.call(
            "forkpen.v1.ApprovalService/DecideApproval", request, approval_pb2.DecideApprovalResponse, timeout
        )


class AsyncCodeService:
    """CodeService runs cells in a sandbox of code-interpreter-v1, or of a template built from it."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def run_code(self, request: code_pb2.RunCodeRequest, *, timeout: Seconds | None = None) -> AsyncStream[code_pb2.RunCodeResponse]:
        """RunCode interrupts the cell if the caller leaves. An error in the code is an event, not an error of the call."""
        return await self._transport.stream("forkpen.v1.CodeService/RunCode", request, code_pb2.RunCodeResponse, timeout)

    async def create_context(
        self, request: code_pb2.CreateContextRequest, *, timeout: Seconds | None = None
    ) -> code_pb2.CreateContextResponse:
        return await self._transport.call("forkpen.v1.CodeService/CreateContext", request, code_pb2.CreateContextResponse, timeout)

    async def list_contexts(
        self, request: code_pb2.ListContextsRequest, *, timeout: Seconds | None = None
    ) -> code_pb2.ListContextsResponse:
        return await self._transport.call("forkpen.v1.CodeService/ListContexts", request, code_pb2.ListContextsResponse, timeout)

    async def restart_context(
        self, request: code_pb2.RestartContextRequest, *, timeout: Seconds | None = None
    ) -> code_pb2.RestartContextResponse:
        """RestartContext clears its variables, and ends any cell that runs there."""
        return await self._transport.call("forkpen.v1.CodeService/RestartContext", request, code_pb2.RestartContextResponse, timeout)

    async def delete_context(
        self, request: code_pb2.DeleteContextRequest, *, timeout: Seconds | None = None
    ) -> code_pb2.DeleteContextResponse:
        return await self._transport.call("forkpen.v1.CodeService/DeleteContext", request, code_pb2.DeleteContextResponse, timeout)


class AsyncSandboxService:
    """Wherever a request has a field `sandbox`, it takes an ID or a name."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create_sandbox(
        self, request: sandbox_pb2.CreateSandboxRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.CreateSandboxResponse:
        """CreateSandbox returns once the sandbox takes commands."""
        return await self._transport.call("forkpen.v1.SandboxService/CreateSandbox", request, sandbox_pb2.CreateSandboxResponse, timeout)

    async def get_sandbox(
        self, request: sandbox_pb2.GetSandboxRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.GetSandboxResponse:
        return await self._transport.call("forkpen.v1.SandboxService/GetSandbox", request, sandbox_pb2.GetSandboxResponse, timeout)

    async def list_sandboxes(
        self, request: sandbox_pb2.ListSandboxesRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.ListSandboxesResponse:
        """ListSandboxes lists the newest first."""
        return await self._transport.call("forkpen.v1.SandboxService/ListSandboxes", request, sandbox_pb2.ListSandboxesResponse, timeout)

    async def delete_sandbox(
        self, request: sandbox_pb2.DeleteSandboxRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.DeleteSandboxResponse:
        """DeleteSandbox returns once all that the sandbox held is free. Deleting
        one that has ended succeeds and keeps its cause."""
        return await self._transport.call("forkpen.v1.SandboxService/DeleteSandbox", request, sandbox_pb2.DeleteSandboxResponse, timeout)

    async def set_timeout(
        self, request: sandbox_pb2.SetTimeoutRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.SetTimeoutResponse:
        """SetTimeout moves the deadline, never past the contract's time budget."""
        return await self._transport.call("forkpen.v1.SandboxService/SetTimeout", request, sandbox_pb2.SetTimeoutResponse, timeout)

    async def pause_sandbox(
        self, request: sandbox_pb2.PauseSandboxRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.PauseSandboxResponse:
        """PauseSandbox saves memory and files, and StopSandbox files alone. Each returns
        once that is synced. After an error the sandbox still runs."""
        return await self._transport.call("forkpen.v1.SandboxService/PauseSandbox", request, sandbox_pb2.PauseSandboxResponse, timeout)

    async def stop_sandbox(
        self, request: sandbox_pb2.StopSandboxRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.StopSandboxResponse:
        return await self._transport.call("forkpen.v1.SandboxService/StopSandbox", request, sandbox_pb2.StopSandboxResponse, timeout)

    async def resume_sandbox(
        self, request: sandbox_pb2.ResumeSandboxRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.ResumeSandboxResponse:
        """ResumeSandbox wakes one that is paused or stopped. After an error it is as it was."""
        return await self._transport.call("forkpen.v1.SandboxService/ResumeSandbox", request, sandbox_pb2.ResumeSandboxResponse, timeout)

    async def fork_sandbox(
        self, request: sandbox_pb2.ForkSandboxRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.ForkSandboxResponse:
        """ForkSandbox saves a sandbox once, and starts copies of it."""
        return await self._transport.call("forkpen.v1.SandboxService/ForkSandbox", request, sandbox_pb2.ForkSandboxResponse, timeout)

    async def rollback_sandbox(
        self, request: sandbox_pb2.RollbackSandboxRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.RollbackSandboxResponse:
        """RollbackSandbox makes a sandbox what a snapshot was. After an error it is as it was."""
        return await self._transport.call(
            "forkpen.v1.SandboxService/RollbackSandbox", request, sandbox_pb2.RollbackSandboxResponse, timeout
        )

    async def list_events(
        self, request: sandbox_pb2.ListEventsRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.ListEventsResponse:
        """ListEvents lists the oldest first, unless it is asked otherwise. Events outlive their sandbox."""
        return await self._transport.call("forkpen.v1.SandboxService/ListEvents", request, sandbox_pb2.ListEventsResponse, timeout)

    async def list_loads(self, request: sandbox_pb2.ListLoadsRequest, *, timeout: Seconds | None = None) -> sandbox_pb2.ListLoadsResponse:
        """ListLoads says what each running sandbox uses now. It keeps none awake."""
        return await self._transport.call("forkpen.v1.SandboxService/ListLoads", request, sandbox_pb2.ListLoadsResponse, timeout)

    async def list_samples(
        self, request: sandbox_pb2.ListSamplesRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.ListSamplesResponse:
        """ListSamples says what a running sandbox has used over time, oldest first. It does not keep it awake."""
        return await self._transport.call("forkpen.v1.SandboxService/ListSamples", request, sandbox_pb2.ListSamplesResponse, timeout)

    async def list_processes(
        self, request: sandbox_pb2.ListProcessesRequest, *, timeout: Seconds | None = None
    ) -> sandbox_pb2.ListProcessesResponse:
        """ListProcesses is the guest's own account of them. It neither wakes a sandbox nor keeps it awake."""
        return await self._transport.call("forkpen.v1.SandboxService/ListProcesses", request, sandbox_pb2.ListProcessesResponse, timeout)


class AsyncCommandService:
    """A command lives in its sandbox, not in a call: it goes on when a stream is
    cut or the server restarts."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def start_command(
        self, request: command_pb2.StartCommandRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[command_pb2.CommandEvent]:
        """StartCommand sends the command, its output, and last its exit. A stream
        that ends with an error says nothing of the command: attach again."""
        return await self._transport.stream("forkpen.v1.CommandService/StartCommand", request, command_pb2.CommandEvent, timeout)

    async def attach_command(
        self, request: command_pb2.AttachCommandRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[command_pb2.CommandEvent]:
        return await self._transport.stream("forkpen.v1.CommandService/AttachCommand", request, command_pb2.CommandEvent, timeout)

    async def run_command(
        self, request: command_pb2.RunCommandRequest, *, timeout: Seconds | None = None
    ) -> command_pb2.RunCommandResponse:
        """RunCommand waits for the exit and returns the output collected."""
        return await self._transport.call("forkpen.v1.CommandService/RunCommand", request, command_pb2.RunCommandResponse, timeout)

    async def send_input(self, request: command_pb2.SendInputRequest, *, timeout: Seconds | None = None) -> command_pb2.SendInputResponse:
        """SendInput returns once the command's input has taken the bytes."""
        return await self._transport.call("forkpen.v1.CommandService/SendInput", request, command_pb2.SendInputResponse, timeout)

    async def signal_command(
        self, request: command_pb2.SignalCommandRequest, *, timeout: Seconds | None = None
    ) -> command_pb2.SignalCommandResponse:
        """SignalCommand signals the command's process group."""
        return await self._transport.call("forkpen.v1.CommandService/SignalCommand", request, command_pb2.SignalCommandResponse, timeout)

    async def resize_terminal(
        self, request: command_pb2.ResizeTerminalRequest, *, timeout: Seconds | None = None
    ) -> command_pb2.ResizeTerminalResponse:
        return await self._transport.call("forkpen.v1.CommandService/ResizeTerminal", request, command_pb2.ResizeTerminalResponse, timeout)

    async def list_commands(
        self, request: command_pb2.ListCommandsRequest, *, timeout: Seconds | None = None
    ) -> command_pb2.ListCommandsResponse:
        """ListCommands lists the commands that run, and those that ended lately."""
        return await self._transport.call("forkpen.v1.CommandService/ListCommands", request, command_pb2.ListCommandsResponse, timeout)


class AsyncConsoleService:
    """ConsoleService is between `forkpen console` and the page that it opens."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def sign_in(
        self, request: console_pb2.SignInRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[console_pb2.SignInResponse]:
        """SignIn sends a link that signs one browser in as the caller. The stream ends once that is used, or after five minutes.
        The link works whether or not the stream is still open."""
        return await self._transport.stream("forkpen.v1.ConsoleService/SignIn", request, console_pb2.SignInResponse, timeout)

    async def attend_repository(
        self, request: console_pb2.AttendRepositoryRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[console_pb2.AttendRepositoryResponse]:
        """AttendRepository sends what the caller's own console asks of a repository on the caller's machine. Its first message is empty."""
        return await self._transport.stream(
            "forkpen.v1.ConsoleService/AttendRepository", request, console_pb2.AttendRepositoryResponse, timeout
        )

    async def answer_errand(
        self, request: console_pb2.AnswerErrandRequest, *, timeout: Seconds | None = None
    ) -> console_pb2.AnswerErrandResponse:
        return await self._transport.call("forkpen.v1.ConsoleService/AnswerErrand", request, console_pb2.AnswerErrandResponse, timeout)

    async def run_errand(self, request: console_pb2.RunErrandRequest, *, timeout: Seconds | None = None) -> console_pb2.RunErrandResponse:
        """RunErrand waits for the answer. It is NotFound if the caller does not attend the repository."""
        return await self._transport.call("forkpen.v1.ConsoleService/RunErrand", request, console_pb2.RunErrandResponse, timeout)


class AsyncContractService:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def save_contract(
        self, request: contract_pb2.SaveContractRequest, *, timeout: Seconds | None = None
    ) -> contract_pb2.SaveContractResponse:
        """SaveContract stores a contract under a name, for the tenant's creates. It takes an admin key."""
        return await self._transport.call("forkpen.v1.ContractService/SaveContract", request, contract_pb2.SaveContractResponse, timeout)

    async def get_contract(
        self, request: contract_pb2.GetContractRequest, *, timeout: Seconds | None = None
    ) -> contract_pb2.GetContractResponse:
        return await self._transport.call("forkpen.v1.ContractService/GetContract", request, contract_pb2.GetContractResponse, timeout)

    async def list_contracts(
        self, request: contract_pb2.ListContractsRequest, *, timeout: Seconds | None = None
    ) -> contract_pb2.ListContractsResponse:
        return await self._transport.call("forkpen.v1.ContractService/ListContracts", request, contract_pb2.ListContractsResponse, timeout)

    async def delete_contract(
        self, request: contract_pb2.DeleteContractRequest, *, timeout: Seconds | None = None
    ) -> contract_pb2.DeleteContractResponse:
        return await self._transport.call(
            "forkpen.v1.ContractService/DeleteContract", request, contract_pb2.DeleteContractResponse, timeout
        )

    async def check_contract(
        self, request: contract_pb2.CheckContractRequest, *, timeout: Seconds | None = None
    ) -> contract_pb2.CheckContractResponse:
        """CheckContract says whether this server would honour a contract for the caller now, and creates nothing."""
        return await self._transport.call("forkpen.v1.ContractService/CheckContract", request, contract_pb2.CheckContractResponse, timeout)

    async def explain_contract(
        self, request: contract_pb2.ExplainContractRequest, *, timeout: Seconds | None = None
    ) -> contract_pb2.ExplainContractResponse:
        """ExplainContract says in plain words what a contract allows."""
        return await self._transport.call(
            "forkpen.v1.ContractService/ExplainContract", request, contract_pb2.ExplainContractResponse, timeout
        )

    async def set_budget(self, request: contract_pb2.SetBudgetRequest, *, timeout: Seconds | None = None) -> contract_pb2.SetBudgetResponse:
        """SetBudget changes those parts of a live sandbox's budget that are given, within its ceilings."""
        return await self._transport.call("forkpen.v1.ContractService/SetBudget", request, contract_pb2.SetBudgetResponse, timeout)


class AsyncDesktopService:
    """DesktopService works the screen of a sandbox that has one, as those of the templates desktop and browser do."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def take_screenshot(
        self, request: desktop_pb2.TakeScreenshotRequest, *, timeout: Seconds | None = None
    ) -> desktop_pb2.TakeScreenshotResponse:
        return await self._transport.call("forkpen.v1.DesktopService/TakeScreenshot", request, desktop_pb2.TakeScreenshotResponse, timeout)

    async def act(self, request: desktop_pb2.ActRequest, *, timeout: Seconds | None = None) -> desktop_pb2.ActResponse:
        """Act returns once the display has the input. A program may take longer to show its effect."""
        return await self._transport.call("forkpen.v1.DesktopService/Act", request, desktop_pb2.ActResponse, timeout)

    async def take_over(self, request: desktop_pb2.TakeOverRequest, *, timeout: Seconds | None = None) -> desktop_pb2.TakeOverResponse:
        """TakeOver gives a sandbox to the caller's console. Until it is handed back, every other call into it waits."""
        return await self._transport.call("forkpen.v1.DesktopService/TakeOver", request, desktop_pb2.TakeOverResponse, timeout)

    async def hand_back(self, request: desktop_pb2.HandBackRequest, *, timeout: Seconds | None = None) -> desktop_pb2.HandBackResponse:
        """HandBack is for whoever has taken over, and for an admin."""
        return await self._transport.call("forkpen.v1.DesktopService/HandBack", request, desktop_pb2.HandBackResponse, timeout)

    async def share_dev_tools(
        self, request: desktop_pb2.ShareDevToolsRequest, *, timeout: Seconds | None = None
    ) -> desktop_pb2.ShareDevToolsResponse:
        """ShareDevTools gives an address at which Playwright or Puppeteer can connect to the sandbox's Chromium."""
        return await self._transport.call("forkpen.v1.DesktopService/ShareDevTools", request, desktop_pb2.ShareDevToolsResponse, timeout)


class AsyncEvidenceService:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def stream_events(
        self, request: evidence_pb2.StreamEventsRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[evidence_pb2.StreamEventsResponse]:
        """StreamEvents sends a sandbox's events, oldest first."""
        return await self._transport.stream("forkpen.v1.EvidenceService/StreamEvents", request, evidence_pb2.StreamEventsResponse, timeout)

    async def get_receipt(
        self, request: evidence_pb2.GetReceiptRequest, *, timeout: Seconds | None = None
    ) -> evidence_pb2.GetReceiptResponse:
        """GetReceipt is for a sandbox that has ended. One whose clean-up is stuck gets a receipt that says so."""
        return await self._transport.call("forkpen.v1.EvidenceService/GetReceipt", request, evidence_pb2.GetReceiptResponse, timeout)

    async def verify_receipt(
        self, request: evidence_pb2.VerifyReceiptRequest, *, timeout: Seconds | None = None
    ) -> evidence_pb2.VerifyReceiptResponse:
        """VerifyReceipt checks a receipt's signature, and the whole chain of events that this server has for it.
        One that fails is an answer, and no error. To check without trusting the server, use `forkpen receipt verify`."""
        return await self._transport.call("forkpen.v1.EvidenceService/VerifyReceipt", request, evidence_pb2.VerifyReceiptResponse, timeout)

    async def get_public_key(
        self, request: evidence_pb2.GetPublicKeyRequest, *, timeout: Seconds | None = None
    ) -> evidence_pb2.GetPublicKeyResponse:
        return await self._transport.call("forkpen.v1.EvidenceService/GetPublicKey", request, evidence_pb2.GetPublicKeyResponse, timeout)

    async def list_artifacts(
        self, request: evidence_pb2.ListArtifactsRequest, *, timeout: Seconds | None = None
    ) -> evidence_pb2.ListArtifactsResponse:
        return await self._transport.call("forkpen.v1.EvidenceService/ListArtifacts", request, evidence_pb2.ListArtifactsResponse, timeout)

    async def read_artifact(
        self, request: evidence_pb2.ReadArtifactRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[evidence_pb2.ReadArtifactResponse]:
        return await self._transport.stream("forkpen.v1.EvidenceService/ReadArtifact", request, evidence_pb2.ReadArtifactResponse, timeout)

    async def delete_artifacts(
        self, request: evidence_pb2.DeleteArtifactsRequest, *, timeout: Seconds | None = None
    ) -> evidence_pb2.DeleteArtifactsResponse:
        """DeleteArtifacts frees a sandbox's. Its receipt still has their digests."""
        return await self._transport.call(
            "forkpen.v1.EvidenceService/DeleteArtifacts", request, evidence_pb2.DeleteArtifactsResponse, timeout
        )


class AsyncWebhookService:
    """These take an admin key. A webhook gets every later event of the tenant's sandboxes."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create_webhook(
        self, request: evidence_pb2.CreateWebhookRequest, *, timeout: Seconds | None = None
    ) -> evidence_pb2.CreateWebhookResponse:
        """CreateWebhook returns the secret that signs its deliveries, this once."""
        return await self._transport.call("forkpen.v1.WebhookService/CreateWebhook", request, evidence_pb2.CreateWebhookResponse, timeout)

    async def list_webhooks(
        self, request: evidence_pb2.ListWebhooksRequest, *, timeout: Seconds | None = None
    ) -> evidence_pb2.ListWebhooksResponse:
        return await self._transport.call("forkpen.v1.WebhookService/ListWebhooks", request, evidence_pb2.ListWebhooksResponse, timeout)

    async def delete_webhook(
        self, request: evidence_pb2.DeleteWebhookRequest, *, timeout: Seconds | None = None
    ) -> evidence_pb2.DeleteWebhookResponse:
        return await self._transport.call("forkpen.v1.WebhookService/DeleteWebhook", request, evidence_pb2.DeleteWebhookResponse, timeout)


class AsyncFileService:
    """File calls have root's rights inside the sandbox. What they make belongs to
    the user named, or to the template's."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def stat_file(self, request: file_pb2.StatFileRequest, *, timeout: Seconds | None = None) -> file_pb2.StatFileResponse:
        """StatFile describes a symbolic link itself, not its target."""
        return await self._transport.call("forkpen.v1.FileService/StatFile", request, file_pb2.StatFileResponse, timeout)

    async def list_files(
        self, request: file_pb2.ListFilesRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[file_pb2.ListFilesResponse]:
        """ListFiles sends entries by name, each directory before its contents."""
        return await self._transport.stream("forkpen.v1.FileService/ListFiles", request, file_pb2.ListFilesResponse, timeout)

    async def make_dir(self, request: file_pb2.MakeDirRequest, *, timeout: Seconds | None = None) -> file_pb2.MakeDirResponse:
        """MakeDir makes parents too, and succeeds if the directory exists."""
        return await self._transport.call("forkpen.v1.FileService/MakeDir", request, file_pb2.MakeDirResponse, timeout)

    async def move_file(self, request: file_pb2.MoveFileRequest, *, timeout: Seconds | None = None) -> file_pb2.MoveFileResponse:
        return await self._transport.call("forkpen.v1.FileService/MoveFile", request, file_pb2.MoveFileResponse, timeout)

    async def remove_file(self, request: file_pb2.RemoveFileRequest, *, timeout: Seconds | None = None) -> file_pb2.RemoveFileResponse:
        """RemoveFile removes a whole tree, and succeeds if nothing is there."""
        return await self._transport.call("forkpen.v1.FileService/RemoveFile", request, file_pb2.RemoveFileResponse, timeout)

    async def read_file(
        self, request: file_pb2.ReadFileRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[file_pb2.ReadFileResponse]:
        return await self._transport.stream("forkpen.v1.FileService/ReadFile", request, file_pb2.ReadFileResponse, timeout)

    async def write_file(
        self, requests: AsyncIterable[file_pb2.WriteFileRequest], *, timeout: Seconds | None = None
    ) -> file_pb2.WriteFileResponse:
        """WriteFile makes parents. The file appears whole or not at all."""
        return await self._transport.upload("forkpen.v1.FileService/WriteFile", requests, file_pb2.WriteFileResponse, timeout)

    async def download_tree(
        self, request: file_pb2.DownloadTreeRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[file_pb2.DownloadTreeResponse]:
        """DownloadTree sends a directory's contents, or one file, as a tar stream.
        The guest writes that stream: unpack it as hostile."""
        return await self._transport.stream("forkpen.v1.FileService/DownloadTree", request, file_pb2.DownloadTreeResponse, timeout)

    async def upload_tree(
        self, requests: AsyncIterable[file_pb2.UploadTreeRequest], *, timeout: Seconds | None = None
    ) -> file_pb2.UploadTreeResponse:
        """UploadTree merges a tar stream into a directory, which it makes if need be."""
        return await self._transport.upload("forkpen.v1.FileService/UploadTree", requests, file_pb2.UploadTreeResponse, timeout)

    async def watch_files(
        self, request: file_pb2.WatchFilesRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[file_pb2.WatchFilesResponse]:
        return await self._transport.stream("forkpen.v1.FileService/WatchFiles", request, file_pb2.WatchFilesResponse, timeout)


class AsyncJobService:
    """A job runs each of its tasks a number of times. The server keeps it going with no client, and across restarts.
    Wherever a request has a field `job`, it takes an ID, or a name, which means the newest job that has it."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create_job(
        self, requests: AsyncIterable[job_pb2.CreateJobRequest], *, timeout: Seconds | None = None
    ) -> job_pb2.CreateJobResponse:
        """CreateJob starts a job once the stream's last message has come. Before that, nothing is kept."""
        return await self._transport.upload("forkpen.v1.JobService/CreateJob", requests, job_pb2.CreateJobResponse, timeout)

    async def get_job(self, request: job_pb2.GetJobRequest, *, timeout: Seconds | None = None) -> job_pb2.GetJobResponse:
        return await self._transport.call("forkpen.v1.JobService/GetJob", request, job_pb2.GetJobResponse, timeout)

    async def list_jobs(self, request: job_pb2.ListJobsRequest, *, timeout: Seconds | None = None) -> job_pb2.ListJobsResponse:
        """ListJobs lists the newest 1,000, the newest first."""
        return await self._transport.call("forkpen.v1.JobService/ListJobs", request, job_pb2.ListJobsResponse, timeout)

    async def follow_job(
        self, request: job_pb2.FollowJobRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[job_pb2.FollowJobResponse]:
        """FollowJob sends the trials that are over, in the order in which they ended, and the job whenever it has changed."""
        return await self._transport.stream("forkpen.v1.JobService/FollowJob", request, job_pb2.FollowJobResponse, timeout)

    async def cancel_job(self, request: job_pb2.CancelJobRequest, *, timeout: Seconds | None = None) -> job_pb2.CancelJobResponse:
        """CancelJob returns once the job has no sandbox. Trials that were under way will start again if it is resumed."""
        return await self._transport.call("forkpen.v1.JobService/CancelJob", request, job_pb2.CancelJobResponse, timeout)

    async def resume_job(self, request: job_pb2.ResumeJobRequest, *, timeout: Seconds | None = None) -> job_pb2.ResumeJobResponse:
        """ResumeJob runs the trials that have no result, and those that it is asked to run again."""
        return await self._transport.call("forkpen.v1.JobService/ResumeJob", request, job_pb2.ResumeJobResponse, timeout)

    async def delete_job(self, request: job_pb2.DeleteJobRequest, *, timeout: Seconds | None = None) -> job_pb2.DeleteJobResponse:
        """DeleteJob removes one that does not run, with its results, files, snapshots and episodes. Receipts stay."""
        return await self._transport.call("forkpen.v1.JobService/DeleteJob", request, job_pb2.DeleteJobResponse, timeout)

    async def get_trial(self, request: job_pb2.GetTrialRequest, *, timeout: Seconds | None = None) -> job_pb2.GetTrialResponse:
        return await self._transport.call("forkpen.v1.JobService/GetTrial", request, job_pb2.GetTrialResponse, timeout)

    async def list_trials(self, request: job_pb2.ListTrialsRequest, *, timeout: Seconds | None = None) -> job_pb2.ListTrialsResponse:
        """ListTrials lists those that have started, by number, without their steps."""
        return await self._transport.call("forkpen.v1.JobService/ListTrials", request, job_pb2.ListTrialsResponse, timeout)

    async def get_rewards(self, request: job_pb2.GetRewardsRequest, *, timeout: Seconds | None = None) -> job_pb2.GetRewardsResponse:
        """GetRewards sums up the trials that have a score."""
        return await self._transport.call("forkpen.v1.JobService/GetRewards", request, job_pb2.GetRewardsResponse, timeout)

    async def read_trial(
        self, request: job_pb2.ReadTrialRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[job_pb2.ReadTrialResponse]:
        """ReadTrial sends a trial's logs, artifacts and receipts, as a tar archive in gzip."""
        return await self._transport.stream("forkpen.v1.JobService/ReadTrial", request, job_pb2.ReadTrialResponse, timeout)


class AsyncEpisodeService:
    """An episode is a sandbox that starts as a job's trials do, and whose caller takes the agent's part. Its ID is the
    sandbox's, so every call on sandboxes works on it, and DeleteSandbox ends it."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def reset_episode(self, request: job_pb2.ResetEpisodeRequest, *, timeout: Seconds | None = None) -> job_pb2.ResetEpisodeResponse:
        """ResetEpisode starts one. The first for an environment waits until that is built and prepared."""
        return await self._transport.call("forkpen.v1.EpisodeService/ResetEpisode", request, job_pb2.ResetEpisodeResponse, timeout)

    async def step_episode(self, request: job_pb2.StepEpisodeRequest, *, timeout: Seconds | None = None) -> command_pb2.RunCommandResponse:
        """StepEpisode runs a command as the task's agent would: with its user, its variables and its timeout."""
        return await self._transport.call("forkpen.v1.EpisodeService/StepEpisode", request, command_pb2.RunCommandResponse, timeout)

    async def branch_episode(
        self, request: job_pb2.BranchEpisodeRequest, *, timeout: Seconds | None = None
    ) -> job_pb2.BranchEpisodeResponse:
        """BranchEpisode makes copies, with files and memory. It makes all of them or none."""
        return await self._transport.call("forkpen.v1.EpisodeService/BranchEpisode", request, job_pb2.BranchEpisodeResponse, timeout)

    async def score_episode(self, request: job_pb2.ScoreEpisodeRequest, *, timeout: Seconds | None = None) -> job_pb2.ScoreEpisodeResponse:
        """ScoreEpisode runs the verifier on a copy, so the episode never sees the tests, and can go on.
        A fault of the platform is an error, and never a reward."""
        return await self._transport.call("forkpen.v1.EpisodeService/ScoreEpisode", request, job_pb2.ScoreEpisodeResponse, timeout)


class AsyncMicroService:
    """MicroService runs small programs that have no files and no network, and can call only the functions that they are given.
    Whatever a program does wrong is the cause of its outcome, not an error of the call. If the caller leaves, it is killed."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def eval(self, request: micro_pb2.EvalRequest, *, timeout: Seconds | None = None) -> micro_pb2.EvalResponse:
        return await self._transport.call("forkpen.v1.MicroService/Eval", request, micro_pb2.EvalResponse, timeout)

    async def stream_eval(
        self, request: micro_pb2.StreamEvalRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[micro_pb2.StreamEvalResponse]:
        """StreamEval is Eval with functions of the caller's own. It sends each call of those, and last the outcome."""
        return await self._transport.stream("forkpen.v1.MicroService/StreamEval", request, micro_pb2.StreamEvalResponse, timeout)

    async def answer_call(self, request: micro_pb2.AnswerCallRequest, *, timeout: Seconds | None = None) -> micro_pb2.AnswerCallResponse:
        """AnswerCall is NotFound once the run is over."""
        return await self._transport.call("forkpen.v1.MicroService/AnswerCall", request, micro_pb2.AnswerCallResponse, timeout)

    async def list_functions(
        self, request: micro_pb2.ListFunctionsRequest, *, timeout: Seconds | None = None
    ) -> micro_pb2.ListFunctionsResponse:
        """ListFunctions says what a program would be given."""
        return await self._transport.call("forkpen.v1.MicroService/ListFunctions", request, micro_pb2.ListFunctionsResponse, timeout)


class AsyncNetworkService:
    """None of these calls wakes a sandbox."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def update_network(
        self, request: network_pb2.UpdateNetworkRequest, *, timeout: Seconds | None = None
    ) -> network_pb2.UpdateNetworkResponse:
        """UpdateNetwork returns once the new policy holds, and every connection that it does not allow is closed."""
        return await self._transport.call("forkpen.v1.NetworkService/UpdateNetwork", request, network_pb2.UpdateNetworkResponse, timeout)

    async def list_decisions(
        self, request: network_pb2.ListDecisionsRequest, *, timeout: Seconds | None = None
    ) -> network_pb2.ListDecisionsResponse:
        """ListDecisions reads a sandbox's network log, which outlives it."""
        return await self._transport.call("forkpen.v1.NetworkService/ListDecisions", request, network_pb2.ListDecisionsResponse, timeout)

    async def learn_contract(
        self, request: network_pb2.LearnContractRequest, *, timeout: Seconds | None = None
    ) -> network_pb2.LearnContractResponse:
        """LearnContract gives the narrowest contract that allows all that a sandbox has reached."""
        return await self._transport.call("forkpen.v1.NetworkService/LearnContract", request, network_pb2.LearnContractResponse, timeout)

    async def share_port(self, request: network_pb2.SharePortRequest, *, timeout: Seconds | None = None) -> network_pb2.SharePortResponse:
        """SharePort gives a link that opens one port to whoever has it."""
        return await self._transport.call("forkpen.v1.NetworkService/SharePort", request, network_pb2.SharePortResponse, timeout)


class AsyncNodeService:
    """The nodes of a cluster. Only a replica's local socket may make these calls."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def list_nodes(self, request: node_pb2.ListNodesRequest, *, timeout: Seconds | None = None) -> node_pb2.ListNodesResponse:
        return await self._transport.call("forkpen.v1.NodeService/ListNodes", request, node_pb2.ListNodesResponse, timeout)

    async def drain_node(self, request: node_pb2.DrainNodeRequest, *, timeout: Seconds | None = None) -> node_pb2.DrainNodeResponse:
        """DrainNode gives a node nothing new, and has all that it holds moved away. It returns at once."""
        return await self._transport.call("forkpen.v1.NodeService/DrainNode", request, node_pb2.DrainNodeResponse, timeout)

    async def forget_node(self, request: node_pb2.ForgetNodeRequest, *, timeout: Seconds | None = None) -> node_pb2.ForgetNodeResponse:
        """ForgetNode gives up what only a lost node has."""
        return await self._transport.call("forkpen.v1.NodeService/ForgetNode", request, node_pb2.ForgetNodeResponse, timeout)


class AsyncSecretService:
    """No call gives a secret's value back. Wherever a request has a field `secret`, it takes a name or an ID."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def set_secret(self, request: secret_pb2.SetSecretRequest, *, timeout: Seconds | None = None) -> secret_pb2.SetSecretResponse:
        """SetSecret makes a secret, or gives it a new version, which running sandboxes send from their next request on."""
        return await self._transport.call("forkpen.v1.SecretService/SetSecret", request, secret_pb2.SetSecretResponse, timeout)

    async def list_secrets(
        self, request: secret_pb2.ListSecretsRequest, *, timeout: Seconds | None = None
    ) -> secret_pb2.ListSecretsResponse:
        return await self._transport.call("forkpen.v1.SecretService/ListSecrets", request, secret_pb2.ListSecretsResponse, timeout)

    async def grant_secret(
        self, request: secret_pb2.GrantSecretRequest, *, timeout: Seconds | None = None
    ) -> secret_pb2.GrantSecretResponse:
        """GrantSecret lets another key use a secret that has no hosts, or takes that back."""
        return await self._transport.call("forkpen.v1.SecretService/GrantSecret", request, secret_pb2.GrantSecretResponse, timeout)

    async def delete_secret(
        self, request: secret_pb2.DeleteSecretRequest, *, timeout: Seconds | None = None
    ) -> secret_pb2.DeleteSecretResponse:
        return await self._transport.call("forkpen.v1.SecretService/DeleteSecret", request, secret_pb2.DeleteSecretResponse, timeout)


class AsyncServerService:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def get_status(self, request: server_pb2.GetStatusRequest, *, timeout: Seconds | None = None) -> server_pb2.GetStatusResponse:
        return await self._transport.call("forkpen.v1.ServerService/GetStatus", request, server_pb2.GetStatusResponse, timeout)

    async def shutdown(self, request: server_pb2.ShutdownRequest, *, timeout: Seconds | None = None) -> server_pb2.ShutdownResponse:
        """Only the local socket may make the rest of these calls.
        Shutdown pauses every sandbox, then ends the server and its keeper."""
        return await self._transport.call("forkpen.v1.ServerService/Shutdown", request, server_pb2.ShutdownResponse, timeout)

    async def get_disk_use(self, request: server_pb2.GetDiskUseRequest, *, timeout: Seconds | None = None) -> server_pb2.GetDiskUseResponse:
        return await self._transport.call("forkpen.v1.ServerService/GetDiskUse", request, server_pb2.GetDiskUseResponse, timeout)

    async def collect(self, request: server_pb2.CollectRequest, *, timeout: Seconds | None = None) -> server_pb2.CollectResponse:
        """Collect does at once what the collector would do in time."""
        return await self._transport.call("forkpen.v1.ServerService/Collect", request, server_pb2.CollectResponse, timeout)

    async def backup(self, request: server_pb2.BackupRequest, *, timeout: Seconds | None = None) -> AsyncStream[server_pb2.BackupResponse]:
        """Backup sends all that the home stores, as one file for `forkpen restore`, while the server goes on."""
        return await self._transport.stream("forkpen.v1.ServerService/Backup", request, server_pb2.BackupResponse, timeout)


class AsyncSnapshotService:
    """Wherever a request has a field `snapshot`, it takes an ID or a name."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create_snapshot(
        self, request: snapshot_pb2.CreateSnapshotRequest, *, timeout: Seconds | None = None
    ) -> snapshot_pb2.CreateSnapshotResponse:
        """CreateSnapshot returns once the snapshot is whole and synced. The sandbox goes on."""
        return await self._transport.call(
            "forkpen.v1.SnapshotService/CreateSnapshot", request, snapshot_pb2.CreateSnapshotResponse, timeout
        )

    async def get_snapshot(
        self, request: snapshot_pb2.GetSnapshotRequest, *, timeout: Seconds | None = None
    ) -> snapshot_pb2.GetSnapshotResponse:
        return await self._transport.call("forkpen.v1.SnapshotService/GetSnapshot", request, snapshot_pb2.GetSnapshotResponse, timeout)

    async def list_snapshots(
        self, request: snapshot_pb2.ListSnapshotsRequest, *, timeout: Seconds | None = None
    ) -> snapshot_pb2.ListSnapshotsResponse:
        """ListSnapshots lists the newest first."""
        return await self._transport.call("forkpen.v1.SnapshotService/ListSnapshots", request, snapshot_pb2.ListSnapshotsResponse, timeout)

    async def delete_snapshot(
        self, request: snapshot_pb2.DeleteSnapshotRequest, *, timeout: Seconds | None = None
    ) -> snapshot_pb2.DeleteSnapshotResponse:
        return await self._transport.call(
            "forkpen.v1.SnapshotService/DeleteSnapshot", request, snapshot_pb2.DeleteSnapshotResponse, timeout
        )


class AsyncSupervisorService:
    """A sandbox's services are in its contract. Each is started again whenever it
    ends, and whenever the sandbox boots."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def set_service(
        self, request: supervisor_pb2.SetServiceRequest, *, timeout: Seconds | None = None
    ) -> supervisor_pb2.SetServiceResponse:
        """SetService adds a service, in place of any of that name."""
        return await self._transport.call("forkpen.v1.SupervisorService/SetService", request, supervisor_pb2.SetServiceResponse, timeout)

    async def delete_service(
        self, request: supervisor_pb2.DeleteServiceRequest, *, timeout: Seconds | None = None
    ) -> supervisor_pb2.DeleteServiceResponse:
        return await self._transport.call(
            "forkpen.v1.SupervisorService/DeleteService", request, supervisor_pb2.DeleteServiceResponse, timeout
        )

    async def restart_service(
        self, request: supervisor_pb2.RestartServiceRequest, *, timeout: Seconds | None = None
    ) -> supervisor_pb2.RestartServiceResponse:
        return await self._transport.call(
            "forkpen.v1.SupervisorService/RestartService", request, supervisor_pb2.RestartServiceResponse, timeout
        )

    async def list_services(
        self, request: supervisor_pb2.ListServicesRequest, *, timeout: Seconds | None = None
    ) -> supervisor_pb2.ListServicesResponse:
        """ListServices does not wake the sandbox."""
        return await self._transport.call(
            "forkpen.v1.SupervisorService/ListServices", request, supervisor_pb2.ListServicesResponse, timeout
        )


class AsyncTemplateService:
    """A template is a name for builds, and its tags point at them. Where a request
    has a `template`, that is NAME, NAME:TAG or NAME:BUILD-ID."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def get_template(
        self, request: template_pb2.GetTemplateRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.GetTemplateResponse:
        return await self._transport.call("forkpen.v1.TemplateService/GetTemplate", request, template_pb2.GetTemplateResponse, timeout)

    async def list_templates(
        self, request: template_pb2.ListTemplatesRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.ListTemplatesResponse:
        """ListTemplates has an entry for each build that has a tag."""
        return await self._transport.call("forkpen.v1.TemplateService/ListTemplates", request, template_pb2.ListTemplatesResponse, timeout)

    async def tag_template(
        self, request: template_pb2.TagTemplateRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.TagTemplateResponse:
        return await self._transport.call("forkpen.v1.TemplateService/TagTemplate", request, template_pb2.TagTemplateResponse, timeout)

    async def untag_template(
        self, request: template_pb2.UntagTemplateRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.UntagTemplateResponse:
        return await self._transport.call("forkpen.v1.TemplateService/UntagTemplate", request, template_pb2.UntagTemplateResponse, timeout)

    async def delete_template(
        self, request: template_pb2.DeleteTemplateRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.DeleteTemplateResponse:
        """DeleteTemplate takes all its builds, and does not disturb sandboxes that run from them."""
        return await self._transport.call(
            "forkpen.v1.TemplateService/DeleteTemplate", request, template_pb2.DeleteTemplateResponse, timeout
        )

    async def prune_templates(
        self, request: template_pb2.PruneTemplatesRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.PruneTemplatesResponse:
        """PruneTemplates removes the caller's cache, and its builds that have no tag."""
        return await self._transport.call(
            "forkpen.v1.TemplateService/PruneTemplates", request, template_pb2.PruneTemplatesResponse, timeout
        )

    async def find_layers(
        self, request: template_pb2.FindLayersRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.FindLayersResponse:
        """FindLayers says which archives a build still needs to be sent."""
        return await self._transport.call("forkpen.v1.TemplateService/FindLayers", request, template_pb2.FindLayersResponse, timeout)

    async def upload_layer(
        self, requests: AsyncIterable[template_pb2.UploadLayerRequest], *, timeout: Seconds | None = None
    ) -> template_pb2.UploadLayerResponse:
        return await self._transport.upload("forkpen.v1.TemplateService/UploadLayer", requests, template_pb2.UploadLayerResponse, timeout)

    async def start_build(
        self, request: template_pb2.StartBuildRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.StartBuildResponse:
        """StartBuild returns at once. The build goes on if the caller leaves."""
        return await self._transport.call("forkpen.v1.TemplateService/StartBuild", request, template_pb2.StartBuildResponse, timeout)

    async def follow_build(
        self, request: template_pb2.FollowBuildRequest, *, timeout: Seconds | None = None
    ) -> AsyncStream[template_pb2.FollowBuildResponse]:
        return await self._transport.stream("forkpen.v1.TemplateService/FollowBuild", request, template_pb2.FollowBuildResponse, timeout)

    async def cancel_build(
        self, request: template_pb2.CancelBuildRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.CancelBuildResponse:
        return await self._transport.call("forkpen.v1.TemplateService/CancelBuild", request, template_pb2.CancelBuildResponse, timeout)

    async def list_builds(
        self, request: template_pb2.ListBuildsRequest, *, timeout: Seconds | None = None
    ) -> template_pb2.ListBuildsResponse:
        return await self._transport.call("forkpen.v1.TemplateService/ListBuilds", request, template_pb2.ListBuildsResponse, timeout)


class AsyncTenantService:
    """Only the local socket may make these calls, but for GetTenant of the caller's own."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def set_tenant(self, request: tenant_pb2.SetTenantRequest, *, timeout: Seconds | None = None) -> tenant_pb2.SetTenantResponse:
        """SetTenant makes a tenant, or changes those of its terms that are given."""
        return await self._transport.call("forkpen.v1.TenantService/SetTenant", request, tenant_pb2.SetTenantResponse, timeout)

    async def get_tenant(self, request: tenant_pb2.GetTenantRequest, *, timeout: Seconds | None = None) -> tenant_pb2.GetTenantResponse:
        return await self._transport.call("forkpen.v1.TenantService/GetTenant", request, tenant_pb2.GetTenantResponse, timeout)

    async def list_tenants(
        self, request: tenant_pb2.ListTenantsRequest, *, timeout: Seconds | None = None
    ) -> tenant_pb2.ListTenantsResponse:
        return await self._transport.call("forkpen.v1.TenantService/ListTenants", request, tenant_pb2.ListTenantsResponse, timeout)

    async def erase_tenant(
        self, request: tenant_pb2.EraseTenantRequest, *, timeout: Seconds | None = None
    ) -> tenant_pb2.EraseTenantResponse:
        """EraseTenant removes all that a tenant has, and checks the storage. After an error, call it again."""
        return await self._transport.call("forkpen.v1.TenantService/EraseTenant", request, tenant_pb2.EraseTenantResponse, timeout)


class AsyncKeyService:
    """An admin key manages all of its tenant's keys. A run key, or any that is confined, manages those below itself."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create_key(self, request: tenant_pb2.CreateKeyRequest, *, timeout: Seconds | None = None) -> tenant_pb2.CreateKeyResponse:
        """CreateKey returns the key's secret, this once."""
        return await self._transport.call("forkpen.v1.KeyService/CreateKey", request, tenant_pb2.CreateKeyResponse, timeout)

    async def get_key(self, request: tenant_pb2.GetKeyRequest, *, timeout: Seconds | None = None) -> tenant_pb2.GetKeyResponse:
        return await self._transport.call("forkpen.v1.KeyService/GetKey", request, tenant_pb2.GetKeyResponse, timeout)

    async def list_keys(self, request: tenant_pb2.ListKeysRequest, *, timeout: Seconds | None = None) -> tenant_pb2.ListKeysResponse:
        return await self._transport.call("forkpen.v1.KeyService/ListKeys", request, tenant_pb2.ListKeysResponse, timeout)

    async def rotate_key(self, request: tenant_pb2.RotateKeyRequest, *, timeout: Seconds | None = None) -> tenant_pb2.RotateKeyResponse:
        """RotateKey gives a key a new secret. It keeps its ID, its sandboxes and what it has spent."""
        return await self._transport.call("forkpen.v1.KeyService/RotateKey", request, tenant_pb2.RotateKeyResponse, timeout)

    async def delete_key(self, request: tenant_pb2.DeleteKeyRequest, *, timeout: Seconds | None = None) -> tenant_pb2.DeleteKeyResponse:
        """DeleteKey revokes a key and all below it. Their sandboxes go on: Halt stops them."""
        return await self._transport.call("forkpen.v1.KeyService/DeleteKey", request, tenant_pb2.DeleteKeyResponse, timeout)


class AsyncHaltService:
    """The kill switch."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def halt(self, request: tenant_pb2.HaltRequest, *, timeout: Seconds | None = None) -> tenant_pb2.HaltResponse:
        """Halt cuts the network of every sandbox in a scope, and then ends them; workspaces are stopped,
        and those that sleep stay so. Until it is lifted, none in the scope is created or woken."""
        return await self._transport.call("forkpen.v1.HaltService/Halt", request, tenant_pb2.HaltResponse, timeout)

    async def list_halts(self, request: tenant_pb2.ListHaltsRequest, *, timeout: Seconds | None = None) -> tenant_pb2.ListHaltsResponse:
        return await self._transport.call("forkpen.v1.HaltService/ListHalts", request, tenant_pb2.ListHaltsResponse, timeout)

    async def lift_halt(self, request: tenant_pb2.LiftHaltRequest, *, timeout: Seconds | None = None) -> tenant_pb2.LiftHaltResponse:
        return await self._transport.call("forkpen.v1.HaltService/LiftHalt", request, tenant_pb2.LiftHaltResponse, timeout)


class AsyncUsageService:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def get_usage(self, request: usage_pb2.GetUsageRequest, *, timeout: Seconds | None = None) -> usage_pb2.GetUsageResponse:
        """GetUsage counts up to this instant. A confined key gets only its own."""
        return await self._transport.call("forkpen.v1.UsageService/GetUsage", request, usage_pb2.GetUsageResponse, timeout)


class AsyncVolumeService:
    """A contract mounts a volume by its name, and FileService reaches its files.
    Wherever a request has a field `volume`, it takes a name or an ID."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def create_volume(
        self, request: volume_pb2.CreateVolumeRequest, *, timeout: Seconds | None = None
    ) -> volume_pb2.CreateVolumeResponse:
        return await self._transport.call("forkpen.v1.VolumeService/CreateVolume", request, volume_pb2.CreateVolumeResponse, timeout)

    async def get_volume(self, request: volume_pb2.GetVolumeRequest, *, timeout: Seconds | None = None) -> volume_pb2.GetVolumeResponse:
        return await self._transport.call("forkpen.v1.VolumeService/GetVolume", request, volume_pb2.GetVolumeResponse, timeout)

    async def list_volumes(
        self, request: volume_pb2.ListVolumesRequest, *, timeout: Seconds | None = None
    ) -> volume_pb2.ListVolumesResponse:
        return await self._transport.call("forkpen.v1.VolumeService/ListVolumes", request, volume_pb2.ListVolumesResponse, timeout)

    async def delete_volume(
        self, request: volume_pb2.DeleteVolumeRequest, *, timeout: Seconds | None = None
    ) -> volume_pb2.DeleteVolumeResponse:
        """DeleteVolume fails while a sandbox mounts it, asleep or not."""
        return await self._transport.call("forkpen.v1.VolumeService/DeleteVolume", request, volume_pb2.DeleteVolumeResponse, timeout)


class AsyncRpc:
    """The services, which take and give the messages in forkpen.v1, and raise the errors of the rest of the client."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
        self.approval = AsyncApprovalService(transport)
        self.code = AsyncCodeService(transport)
        self.sandbox = AsyncSandboxService(transport)
        self.command = AsyncCommandService(transport)
        self.console = AsyncConsoleService(transport)
        self.contract = AsyncContractService(transport)
        self.desktop = AsyncDesktopService(transport)
        self.evidence = AsyncEvidenceService(transport)
        self.webhook = AsyncWebhookService(transport)
        self.file = AsyncFileService(transport)
        self.job = AsyncJobService(transport)
        self.episode = AsyncEpisodeService(transport)
        self.micro = AsyncMicroService(transport)
        self.network = AsyncNetworkService(transport)
        self.node = AsyncNodeService(transport)
        self.secret = AsyncSecretService(transport)
        self.server = AsyncServerService(transport)
        self.snapshot = AsyncSnapshotService(transport)
        self.supervisor = AsyncSupervisorService(transport)
        self.template = AsyncTemplateService(transport)
        self.tenant = AsyncTenantService(transport)
        self.key = AsyncKeyService(transport)
        self.halt = AsyncHaltService(transport)
        self.usage = AsyncUsageService(transport)
        self.volume = AsyncVolumeService(transport)
