package native

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/forkpen/forkpen/internal/api/web"
	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/tenant"
	rpc "github.com/forkpen/forkpen/proto/forkpen/v1/forkpenv1connect"
)

// Peers is the way to a cluster's other replicas. A few calls are for what waits in one replica's memory, and are passed on to it.
type Peers struct{ Client connect.HTTPClient }

var passedOn = []string{
	rpc.MicroServiceAnswerCallProcedure, rpc.ConsoleServiceRunErrandProcedure, rpc.ConsoleServiceAnswerErrandProcedure, rpc.JobServiceCancelJobProcedure,
}

// headerCaller has the principal that the first replica found. Only a replica's certificate leads to PeerHandler.
const headerCaller = "Forkpen-Caller"

type passedOnKey struct{}

// PeerHandler serves the calls that other replicas pass on.
func (a *API) PeerHandler() http.Handler {
	own := a.Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var p tenant.Principal
		if !slices.Contains(passedOn, r.URL.Path) || json.Unmarshal([]byte(r.Header.Get(headerCaller)), &p) != nil {
			http.NotFound(w, r)
			return
		}
		web.LimitStalls(w, r, time.Minute)
		own.ServeHTTP(w, r.WithContext(As(context.WithValue(r.Context(), passedOnKey{}, true), p)))
	})
}

// passOn makes a call of the replica with a name, or with "" of each other, until one has what it is for. If none has, that is not done.
func passOn[Res, Req any](ctx context.Context, a *API, replica, procedure string, req *Req) (_ *Res, done bool, _ error) {
	if !a.Fleet.Clustered() || ctx.Value(passedOnKey{}) != nil {
		return nil, false, nil
	}
	var silent error
	who, _ := json.Marshal(caller(ctx)) // has no value that fails
	for _, m := range a.Fleet.Others() {
		if replica != "" && m.Name != replica {
			continue
		}
		call := connect.NewRequest(req)
		call.Header().Set(headerCaller, string(who))
		res, err := connect.NewClient[Req, Res](a.Peers.Client, m.URL+procedure).CallUnary(ctx, call)
		if err == nil {
			return res.Msg, true, nil
		} else if e, _ := errors.AsType[*connect.Error](err); connect.IsWireError(err) && e.Code() != connect.CodeNotFound {
			return nil, true, e
		} else if !connect.IsWireError(err) {
			silent = fault.Unavailable.Retryf(time.Second, "replica %s, which may be the one that waits for this, does not answer; try again", m.Name)
		}
	}
	return nil, silent != nil, silent
}

// orElsewhere returns a call's own result, unless that has not found what another replica has.
func orElsewhere[Res, Req any](ctx context.Context, a *API, procedure string, req *Req, res *Res, err error) (*Res, error) {
	if fault.NotFound.Has(err) {
		if other, done, err := passOn[Res](ctx, a, "", procedure, req); done {
			return other, err
		}
	}
	return res, err
}
