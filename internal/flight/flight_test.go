package flight

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

func TestWorkIsSharedAndOutlastsItsStarter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Group
		runs, proceed, result, results := 0, make(chan struct{}), errors.New("its result"), make(chan error)
		work := func(ctx context.Context) error {
			runs++
			<-proceed
			return errors.Join(ctx.Err(), result)
		}
		first, leave := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{first, t.Context()} {
			go func() { results <- g.Do(ctx, "key", work) }()
			synctest.Wait()
		}
		if leave(); !errors.Is(<-results, context.Canceled) {
			t.Error("the one who left was not told so")
		}
		close(proceed)
		if err := <-results; !errors.Is(err, result) || errors.Is(err, context.Canceled) || runs != 1 {
			t.Errorf("the one who stayed got %v, after %d runs", err, runs)
		}
	})
}

func TestWorkThatAllHaveLeftIsDoneAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Group
		proceed, results := make(chan struct{}), make(chan error)
		work := func(ctx context.Context) error { <-proceed; return ctx.Err() }
		gone, leave := context.WithCancel(t.Context())
		leave()
		_ = g.Do(gone, "key", work)
		go func() { results <- g.Do(t.Context(), "key", work) }()
		synctest.Wait()
		if close(proceed); <-results != nil {
			t.Error("a later caller got the end of work that was broken off")
		}
	})
}
