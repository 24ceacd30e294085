package console

import rpc "github.com/forkpen/forkpen/proto/forkpen/v1/forkpenv1connect"

// procedures are the calls that the pages make. A session can make no others, so it cannot
// turn itself into a key, change a secret or a template, or reach the server's backups.
var procedures = map[string]bool{
	rpc.SandboxServiceCreateSandboxProcedure:   true,
	rpc.SandboxServiceGetSandboxProcedure:      true,
	rpc.SandboxServiceListSandboxesProcedure:   true,
	rpc.SandboxServiceDeleteSandboxProcedure:   true,
	rpc.SandboxServicePauseSandboxProcedure:    true,
	rpc.SandboxServiceResumeSandboxProcedure:   true,
	rpc.SandboxServiceForkSandboxProcedure:     true,
	rpc.SandboxServiceRollbackSandboxProcedure: true,
	rpc.SandboxServiceListEventsProcedure:      true,
	rpc.SandboxServiceListLoadsProcedure:       true,
	rpc.SandboxServiceListSamplesProcedure:     true,
	rpc.SandboxServiceListProcessesProcedure:   true,

	rpc.CommandServiceStartCommandProcedure:   true,
	rpc.CommandServiceAttachCommandProcedure:  true,
	rpc.CommandServiceSendInputProcedure:      true,
	rpc.CommandServiceResizeTerminalProcedure: true,
	rpc.CommandServiceListCommandsProcedure:   true,

	rpc.FileServiceStatFileProcedure:  true,
	rpc.FileServiceListFilesProcedure: true,
	rpc.FileServiceReadFileProcedure:  true,

	rpc.SnapshotServiceCreateSnapshotProcedure: true,
	rpc.SnapshotServiceListSnapshotsProcedure:  true,
	rpc.SnapshotServiceDeleteSnapshotProcedure: true,

	rpc.NetworkServiceListDecisionsProcedure: true,
	rpc.NetworkServiceSharePortProcedure:     true,
	rpc.NetworkServiceUpdateNetworkProcedure: true,

	rpc.DesktopServiceActProcedure:      true,
	rpc.DesktopServiceTakeOverProcedure: true,
	rpc.DesktopServiceHandBackProcedure: true,

	rpc.ContractServiceExplainContractProcedure: true,

	rpc.ApprovalServiceListApprovalsProcedure:  true,
	rpc.ApprovalServiceGetApprovalProcedure:    true,
	rpc.ApprovalServiceDecideApprovalProcedure: true,

	rpc.HaltServiceHaltProcedure:      true,
	rpc.HaltServiceListHaltsProcedure: true,
	rpc.HaltServiceLiftHaltProcedure:  true,

	rpc.JobServiceGetJobProcedure:     true,
	rpc.JobServiceListJobsProcedure:   true,
	rpc.JobServiceCancelJobProcedure:  true,
	rpc.JobServiceResumeJobProcedure:  true,
	rpc.JobServiceGetTrialProcedure:   true,
	rpc.JobServiceListTrialsProcedure: true,
	rpc.JobServiceGetRewardsProcedure: true,
	rpc.JobServiceReadTrialProcedure:  true,

	rpc.EvidenceServiceGetReceiptProcedure:    true,
	rpc.EvidenceServiceVerifyReceiptProcedure: true,
	rpc.EvidenceServiceListArtifactsProcedure: true,
	rpc.EvidenceServiceReadArtifactProcedure:  true,

	rpc.UsageServiceGetUsageProcedure:   true,
	rpc.TenantServiceGetTenantProcedure: true,

	rpc.TemplateServiceListTemplatesProcedure: true,
	rpc.TemplateServiceListBuildsProcedure:    true,
	rpc.TemplateServiceFollowBuildProcedure:   true,

	rpc.ServerServiceGetStatusProcedure: true,

	rpc.ConsoleServiceRunErrandProcedure: true,
}
