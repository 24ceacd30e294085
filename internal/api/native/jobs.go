package native

import (
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"sync"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/fault"
	pb "github.com/forkpen/forkpen/proto/forkpen/v1"
	rpc "github.com/forkpen/forkpen/proto/forkpen/v1/forkpenv1connect"
)

type jobs struct{ *API }

func (h jobs) CreateJob(ctx context.Context, stream *connect.ClientStream[pb.CreateJobRequest]) (*pb.CreateJobResponse, error) {
	return h.Jobs.Create(ctx, caller(ctx), func() (*pb.CreateJobRequest, error) {
		if !stream.Receive() {
			return nil, cmp.Or(stream.Err(), fault.Invalid.Errorf("the job ended before its last message"))
		}
		return stream.Msg(), nil
	})
}

func (h jobs) GetJob(ctx context.Context, req *pb.GetJobRequest) (*pb.GetJobResponse, error) {
	j, err := h.Jobs.Get(ctx, caller(ctx), req.Job)
	return &pb.GetJobResponse{Job: j}, err
}

func (h jobs) ListJobs(ctx context.Context, _ *pb.ListJobsRequest) (*pb.ListJobsResponse, error) {
	list, err := h.Jobs.List(ctx, caller(ctx))
	return &pb.ListJobsResponse{Jobs: list}, err
}

func (h jobs) FollowJob(ctx context.Context, req *pb.FollowJobRequest, stream *connect.ServerStream[pb.FollowJobResponse]) error {
	return h.Jobs.Follow(ctx, caller(ctx), req.Job, req.Cursor, !req.NoWait, stream.Send)
}

func (h jobs) CancelJob(ctx context.Context, req *pb.CancelJobRequest) (*pb.CancelJobResponse, error) {
	if replica := h.Jobs.RunsOn(ctx, caller(ctx), req.Job); replica != "" {
		if res, done, err := passOn[pb.CancelJobResponse](ctx, h.API, replica, rpc.JobServiceCancelJobProcedure, req); done && err == nil {
			return res, nil
		}
	}
	j, err := h.Jobs.Cancel(ctx, caller(ctx), req.Job)
	return &pb.CancelJobResponse{Job: j}, err
}

func (h jobs) ResumeJob(ctx context.Context, req *pb.ResumeJobRequest) (*pb.ResumeJobResponse, error) {
	j, err := h.Jobs.Resume(ctx, caller(ctx), req.Job, req.Rerun)
	return &pb.ResumeJobResponse{Job: j}, err
}

func (h jobs) DeleteJob(ctx context.Context, req *pb.DeleteJobRequest) (*pb.DeleteJobResponse, error) {
	return &pb.DeleteJobResponse{}, h.Jobs.Delete(ctx, caller(ctx), req.Job)
}

func (h jobs) GetTrial(ctx context.Context, req *pb.GetTrialRequest) (*pb.GetTrialResponse, error) {
	t, err := h.Jobs.Trial(ctx, caller(ctx), req.Job, int64(req.Trial))
	return &pb.GetTrialResponse{Trial: t}, err
}

func (h jobs) ListTrials(ctx context.Context, req *pb.ListTrialsRequest) (*pb.ListTrialsResponse, error) {
	list, err := h.Jobs.Trials(ctx, caller(ctx), req)
	return &pb.ListTrialsResponse{Trials: list}, err
}

func (h jobs) GetRewards(ctx context.Context, req *pb.GetRewardsRequest) (*pb.GetRewardsResponse, error) {
	return h.Jobs.Rewards(ctx, caller(ctx), req.Job)
}

func (h jobs) ReadTrial(ctx context.Context, req *pb.ReadTrialRequest, stream *connect.ServerStream[pb.ReadTrialResponse]) (err error) {
	packed, into := io.Pipe()
	var reading sync.WaitGroup
	defer reading.Wait()
	defer packed.Close()
	reading.Go(func() { into.CloseWithError(h.Jobs.ReadTrial(ctx, caller(ctx), req.Job, int64(req.Trial), into)) })
	var archive io.Reader = packed
	if req.Uncompressed {
		if archive, err = gzip.NewReader(packed); err != nil {
			return err
		}
	}
	return sendChunks(archive, func(data []byte) error { return stream.Send(&pb.ReadTrialResponse{Data: data}) })
}

type episodes struct{ *API }

func (h episodes) ResetEpisode(ctx context.Context, req *pb.ResetEpisodeRequest) (*pb.ResetEpisodeResponse, error) {
	e, err := h.Jobs.Reset(ctx, caller(ctx), req.Job, req.Task, req.Timeout.AsDuration())
	return &pb.ResetEpisodeResponse{Episode: e}, err
}

func (h episodes) StepEpisode(ctx context.Context, req *pb.StepEpisodeRequest) (*pb.RunCommandResponse, error) {
	r, err := h.Jobs.Step(ctx, caller(ctx), req.Episode, commandFrom(req.Spec), req.Stdin, int(req.OutputLimit))
	return resultOf(r), err
}

func (h episodes) BranchEpisode(ctx context.Context, req *pb.BranchEpisodeRequest) (*pb.BranchEpisodeResponse, error) {
	list, err := h.Jobs.Branch(ctx, caller(ctx), req.Episode, int(req.Count), req.Timeout.AsDuration())
	return &pb.BranchEpisodeResponse{Episodes: list}, err
}

func (h episodes) ScoreEpisode(ctx context.Context, req *pb.ScoreEpisodeRequest) (*pb.ScoreEpisodeResponse, error) {
	return h.Jobs.Score(ctx, caller(ctx), req.Episode)
}
