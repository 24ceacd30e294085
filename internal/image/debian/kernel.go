package debian

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/headtail"
)

// kernelHook has apt, which checks it against our keys, download the kernel that the release's cloud images have. Nothing is installed.
const kernelHook = `--setup-hook=cd ` + scratch + ` && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" && apt-get -qq update &&
	apt-get -qq -o APT::Sandbox::User=root download $(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" && $2 ~ /^linux-image-/ {print $2}')`

// FetchKernel writes the package of the release's newest kernel for virtual machines, from the mirrors that Build would use.
func FetchKernel(ctx context.Context, to io.Writer) error {
	m, err := chooseMirrors(os.Getenv(mirrorVariable), os.DirFS("/"))
	if err != nil {
		return err
	}
	h, err := inspectHost(ctx)
	if err != nil {
		return fault.Unsupported.Errorf("downloading Debian's kernel needs all that the base template does, or else give its package as a file: %w", err)
	}
	log := headtail.Writer{Limit: 2000}
	j := job{
		script: buildScript, env: environment(ctx, m), stdin: bootstrapArchive(), stdout: to, stderr: &log,
		args: []string{
			"", "sh", "-c", `"$@" >&2 && cat ` + scratch + `/linux-image-*.deb`, "sh", h.mmdebstrap, "--quiet", "--mode=unshare", "--variant=extract", "--skip=update", "--format=null",
			"--keyring=" + scratch + "/keys", "--setup-hook=" + scratch + "/hooks/setup.sh", kernelHook, suite, os.DevNull,
		},
	}
	if err := j.run(ctx, h.ids); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		said := log.Text()
		return fmt.Errorf("download Debian's kernel: mmdebstrap failed (%w); check the network, or name another mirror in %s. It said:\n%s",
			err, mirrorVariable, redact(strings.TrimSpace(string(said.Head)+string(said.Tail))))
	}
	return nil
}
