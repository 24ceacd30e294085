// Package reply reads and writes JSON, and errors, in the form that all of
// E2B's HTTP surfaces share.
package reply

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/forkpen/forkpen/internal/fault"
)

// MaxJSON bounds a JSON request.
const MaxJSON = 4 << 20

// An Error is a refusal whose status no fault class gives. It is also the body of every error.
type Error struct {
	// Code is the HTTP status. Clients read it here, not from the status line.
	Code    int    `json:"code"`
	Message string `json:"message"`
	Reason  string `json:"error_code,omitempty"`

	Sandbox string `json:"sandboxId,omitempty"`
	Port    uint32 `json:"port,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// IsGone reports whether err says that a sandbox has ended, or sleeps.
func IsGone(err error) bool { return fault.Ended.Has(err) || fault.Asleep.Has(err) }

// Gone is the answer to traffic for a sandbox that does not run. Clients look for its words.
func Gone(id string) *Error {
	return &Error{Code: http.StatusBadGateway, Message: "The sandbox was not found", Sandbox: id}
}

var statuses = map[fault.Class]int{
	fault.Internal:        http.StatusInternalServerError,
	fault.Unauthenticated: http.StatusUnauthorized,
	fault.UnknownUser:     http.StatusUnauthorized,
	fault.Denied:          http.StatusForbidden,
	fault.NotFound:        http.StatusNotFound,
	fault.Ended:           http.StatusNotFound,
	fault.Exists:          http.StatusConflict,
	fault.Conflict:        http.StatusConflict,
	fault.Asleep:          http.StatusConflict,
	fault.Unrestorable:    http.StatusConflict,
	fault.Damaged:         http.StatusConflict,
	fault.OverQuota:       http.StatusTooManyRequests,
	fault.OverBudget:      http.StatusForbidden,
	fault.Halted:          http.StatusForbidden,
	fault.KeyReused:       http.StatusConflict,
	fault.Busy:            http.StatusTooManyRequests,
	fault.Unavailable:     http.StatusServiceUnavailable,
	fault.Building:        http.StatusServiceUnavailable,
	fault.DiskFull:        http.StatusInsufficientStorage,
}

// JSON sends v. It returns nil, so that a handler can end with it.
func JSON(w http.ResponseWriter, status int, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.WriteHeader(status)
	_, _ = w.Write(data) // the client has gone, and there is nobody to tell
	return nil
}

// Of returns the body that err is sent as.
func Of(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: cmp.Or(statuses[fault.ClassOf(err)], http.StatusBadRequest), Message: err.Error()}
}

// Fail sends err, and logs it if it is a fault of ours.
func Fail(w http.ResponseWriter, r *http.Request, log *slog.Logger, err error) {
	e := Of(err)
	if e.Code == http.StatusInternalServerError && r.Context().Err() == nil {
		log.Error("a request failed", "method", r.Method, "path", r.URL.Path, "err", err)
	}
	if after := fault.Advice(err); after > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(after.Seconds())))
	}
	_ = JSON(w, e.Code, e)
}

// Read decodes a request's JSON into v. No body at all is the same as {}.
func Read(r *http.Request, v any) error {
	data, err := Body(r)
	if err != nil {
		return err
	}
	return Decode(data, v)
}

// Body reads a JSON request whole.
func Body(r *http.Request) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r.Body, MaxJSON+1))
	switch {
	case err != nil:
		return nil, fault.Invalid.Errorf("the request's body was cut short: %w", err)
	case len(data) > MaxJSON:
		return nil, &Error{Code: http.StatusRequestEntityTooLarge, Message: "the request is larger than " + strconv.Itoa(MaxJSON>>20) + " MiB; send large data as a file"}
	case len(bytes.TrimSpace(data)) == 0:
		return []byte("{}"), nil
	case !utf8.Valid(data):
		return nil, fault.Invalid.Errorf("the request's body is not UTF-8")
	}
	return data, nil
}

// Decode is json.Unmarshal with errors that are meant for a user.
func Decode(data []byte, v any) error {
	err := json.Unmarshal(data, v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fault.Invalid.Errorf("the request's body must be a JSON object")
		}
		return fault.Invalid.Errorf("the field %.100q cannot be a JSON %.40s", wrong.Field, wrong.Value)
	} else if err != nil {
		return fault.Invalid.Errorf("the request's body is not valid JSON: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}
