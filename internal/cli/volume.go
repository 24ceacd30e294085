package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/forkpen/forkpen/client"
	"github.com/forkpen/forkpen/internal/contract"
)

func warnWatched(what string, quota client.Quota) {
	if quota == client.Watched {
		warn("%s has a watched quota: a sandbox that writes past it is stopped within seconds, and not refused at once; `forkpen doctor` says why, and a cluster needs nodes.privileged", what)
	}
}

func (a *app) volume() *cobra.Command {
	create := &cobra.Command{
		Use: "create NAME", Short: "Make an empty volume",
		Example: "  forkpen volume create data\n  forkpen cp ./dataset/. @data:\n  forkpen run --mount data:/data:ro -- ls /data",
		Args:    Arguments(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	var bytes contract.Size
	create.Flags().Var(sizeFlag(&bytes), "size", "limit it to this `size` (default 10GiB)")
	createOut := NewOutput(create)
	create.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		v, err := c.CreateVolume(ctx, args[0], client.VolumeOptions{Size: int64(bytes)})
		if err != nil {
			return err
		}
		warnWatched("the volume", v.Quota)
		return createOut.Print(v, v.ID)
	})

	ls := listing(a.withClient, "List volumes", (*client.Client).Volumes, "NAME SIZE QUOTA CREATED ID", func(v *client.Volume) []any {
		return []any{v.Name, size(v.Size), v.Quota, ago(v.CreatedAt), v.ID}
	})

	rm := &cobra.Command{Use: "rm NAME", Short: "Delete a volume, with its files", Args: Arguments(1, 1), ValidArgsFunction: completeVolumes}
	rm.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		v, err := c.Volume(ctx, args[0])
		if err != nil {
			return err
		}
		return v.Delete(ctx)
	})
	return group("volume", "Make, list and delete disks that sandboxes share", create, ls, rm)
}

// parseMount reads SOURCE:PATH, with :ro or :rw after it or not.
func parseMount(text string) (m contract.Mount, _ error) {
	rest, readOnly := strings.CutSuffix(text, ":ro")
	source, path, ok := strings.Cut(strings.TrimSuffix(rest, ":rw"), ":")
	if !ok || strings.Contains(path, ":") || source == "" || strings.HasPrefix(source, ".") {
		return m, fmt.Errorf("%q: write it as VOLUME:PATH, or as /FOLDER:PATH for a folder of the server's machine, with :ro after it for read-only", text)
	}
	if m = (contract.Mount{Volume: source, Path: path, ReadOnly: readOnly}); strings.HasPrefix(source, "/") {
		m.Volume, m.Host = "", source
	}
	return m, nil
}
