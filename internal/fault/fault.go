// Package fault gives errors a class, which each API maps to its own statuses.
//
// The text of a classed error is meant for the user: it names the object, the
// cause and the way out. An error with no class is a fault of ours.
package fault

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"
)

// A Class says what kind of thing went wrong. Its value is part of the native
// API, where it is the reason of an error.
type Class string

// The classes.
const (
	Internal        Class = "internal"
	Invalid         Class = "invalid"         // the request is wrong, whatever the state
	TooLarge        Class = "too_large"       // the request passes a stated limit of size
	NotFound        Class = "not_found"       // also for another tenant's object
	Exists          Class = "exists"          // a name is taken
	Conflict        Class = "conflict"        // the object's state does not allow it
	Unauthenticated Class = "unauthenticated" // no key, or an unknown one
	Denied          Class = "denied"
	Unsupported     Class = "unsupported" // understood, but this server cannot honour it
	Busy            Class = "busy"        // the machine is full; try again
	DiskFull        Class = "disk_full"
	Unavailable     Class = "unavailable" // a part of the platform did not answer; try again
	Building        Class = "building"    // the template is being built; try again
	Ended           Class = "ended"       // the sandbox is no more

	// The sandbox is paused or stopped and this request does not wake it, or went to sleep under the request.
	Asleep Class = "asleep"
	// Saved memory cannot be restored, though the files saved with it may start.
	Unrestorable Class = "unrestorable"
	// What was stored is no longer as it was written.
	Damaged Class = "damaged"

	// A command could not be started.
	NoProgram     Class = "no_program"
	NotExecutable Class = "not_executable"
	UnknownUser   Class = "unknown_user"

	// A tenant or a key holds all that its quota allows; a budget is spent; the kill switch is on.
	OverQuota  Class = "over_quota"
	OverBudget Class = "over_budget"
	Halted     Class = "halted"

	// The machine has no GPU to give, or fewer than were asked for, however long one waits.
	NoGPU Class = "no_gpu"

	// An idempotency key came back with another request.
	KeyReused Class = "key_reused"
)

// Error is an error with a class.
type Error struct {
	Class Class
	// RetryAfter, if set, is when the same request may succeed.
	RetryAfter time.Duration
	err        error
}

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// Errorf formats like fmt.Errorf and gives the result this class.
func (c Class) Errorf(format string, args ...any) error {
	return &Error{Class: c, err: fmt.Errorf(format, args...)}
}

// Retryf is Errorf for a request that is worth sending again after a wait.
func (c Class) Retryf(after time.Duration, format string, args ...any) error {
	return &Error{Class: c, RetryAfter: after, err: fmt.Errorf(format, args...)}
}

// Has reports whether err is of this class.
func (c Class) Has(err error) bool { return err != nil && ClassOf(err) == c }

// ClassOf returns the outermost class in err's chain. A full disk is DiskFull
// wherever it was met. Work that was cancelled, under a caller who is still there to be told, met the server's end.
func ClassOf(err error) Class {
	var e *Error
	switch {
	case errors.As(err, &e):
		return e.Class
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return DiskFull
	case errors.Is(err, context.Canceled):
		return Unavailable
	}
	return Internal
}

// Advice is RetryAfter as a client is told it: whatever is unavailable is worth another try.
func Advice(err error) time.Duration {
	if after := RetryAfter(err); after > 0 || !Unavailable.Has(err) {
		return after
	}
	return time.Second
}

// RetryAfter returns the wait that err asks for, or zero.
func RetryAfter(err error) time.Duration {
	var e *Error
	if errors.As(err, &e) {
		return e.RetryAfter
	}
	return 0
}
