package guest

import (
	"testing"

	"github.com/forkpen/forkpen/internal/wire"
)

// A peer tells a test when it is read from or written to.
type peer struct {
	wire.Stream
	meanwhile func()
}

func (p peer) Read([]byte) (int, error)  { p.meanwhile(); return 0, nil }
func (p peer) Write([]byte) (int, error) { p.meanwhile(); return 0, nil }

func TestFreezeComesBeforeAReplyOrAfterItsCall(t *testing.T) {
	var f freezer
	var open []bool
	g := &gate{Stream: peer{meanwhile: func() {
		free := f.mu.TryLock()
		if open = append(open, free); free {
			f.mu.Unlock()
		}
	}}}
	_ = g.changing(&f, func() error {
		_, _ = g.Read(nil)
		_, err := g.Write(nil)
		return err
	})
	if !open[0] || open[1] {
		t.Errorf("a freeze could come in as it read: %t, and as it replied: %t", open[0], open[1])
	}
}
