package gvisor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/hostfs"
	"github.com/forkpen/forkpen/internal/plain"
)

// awaitFiles returns once a scratch disk has all that was saved of it. gVisor copies that in the
// background, and if it cannot, as on a full disk, the guest runs on with files that give I/O errors.
//
// This is the call that `runsc wait --fsrestore` makes, without the start of another process.
func (g *guest) awaitFiles(ctx context.Context) error {
	if g.Spec.From == nil || g.recipe.durable() {
		return nil
	}
	conn, err := hostfs.Dial("unix", filepath.Join(g.Path(""), stateName, "runsc-"+g.ID+".sock"))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var reply struct {
		Success bool
		Err     string
	}
	if _, err = fmt.Fprintf(conn, `{"method":"containerManager.WaitFSRestore","arg":{"CID":%q}}`, g.ID); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, 64<<10)).Decode(&reply)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("wait for gVisor to load the saved files: %w", err))
	} else if reply.Success {
		return nil
	}
	// Only now can this be seen: the scratch disk goes with the sentry.
	if free, _, err := hostfs.Space(g.driver.Dir); err == nil && free < 64<<20 || strings.Contains(reply.Err, syscall.ENOSPC.Error()) {
		return fault.DiskFull.Errorf("the server's disk has no room for the saved files; delete sandboxes or templates, or free space there")
	}
	return fmt.Errorf("gVisor could not load the saved files: %s", plain.Short(reply.Err, 500))
}
