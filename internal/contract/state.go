package contract

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/forkpen/forkpen/internal/fault"
	"github.com/forkpen/forkpen/internal/plain"
)

// State says what a sandbox keeps, and when it sleeps and wakes.
type State struct {
	Disk string `json:"disk,omitzero"`
	Idle Idle   `json:"idle,omitzero"`
	// OnTimeout is what happens at the sandbox's deadline.
	OnTimeout string `json:"on_timeout,omitzero"`
	// Wake says from which states a request wakes it.
	Wake string `json:"wake,omitzero"`
	// OnWake is a shell command that runs each time it does.
	OnWake string `json:"on_wake,omitzero"`
	// Keep is how long it lasts while it does not run, and how long its snapshots do.
	Keep Duration `json:"keep,omitzero"`
}

// Idle says what happens to a sandbox that has been quiet for a while.
type Idle struct {
	After Duration `json:"after,omitzero"`
	Then  string   `json:"then,omitzero"`
}

// The kinds of disk.
const (
	Scratch = "scratch"
	Durable = "durable"
)

// What can happen to a sandbox that is idle, or at its deadline.
const (
	Pause  = "pause"
	Stop   = "stop"
	Delete = "delete"
	Stay   = "stay" // only when idle
)

// The values of State.Wake.
const (
	WakeAlways = "always"
	WakePaused = "paused" // but not once stopped
	WakeNever  = "never"
)

// Durable reports whether c is a workspace's.
func (c Contract) Durable() bool { return c.State.Disk == Durable }

func (s State) override(o State) State {
	return State{
		Disk: cmp.Or(o.Disk, s.Disk), Idle: Idle{cmp.Or(o.Idle.After, s.Idle.After), cmp.Or(o.Idle.Then, s.Idle.Then)},
		OnTimeout: cmp.Or(o.OnTimeout, s.OnTimeout), Wake: cmp.Or(o.Wake, s.Wake), OnWake: cmp.Or(o.OnWake, s.OnWake), Keep: cmp.Or(o.Keep, s.Keep),
	}
}

// A Mount puts a volume, or a folder of the server's machine, at a path.
type Mount struct {
	Volume   string `json:"volume,omitzero"`
	Host     string `json:"host,omitzero"`
	Path     string `json:"path,omitzero"`
	ReadOnly bool   `json:"read_only,omitzero"`
	// Protect has names directly in a host folder that the sandbox can read, and cannot change, move or replace.
	Protect []string `json:"protect,omitzero"`
}

// Equal reports whether two mounts are the same.
func (m Mount) Equal(o Mount) bool {
	return m.Volume == o.Volume && m.Host == o.Host && m.Path == o.Path && m.ReadOnly == o.ReadOnly && slices.Equal(m.Protect, o.Protect)
}

// A Service is a shell command that is kept running.
type Service struct {
	Name    string `json:"name,omitzero"`
	Command string `json:"command,omitzero"`
	Dir     string `json:"dir,omitzero"`
	User    string `json:"user,omitzero"`
}

const (
	maxMounts   = 16
	maxServices = 32
	maxCommand  = 4 << 10
)

var plainName = plain.Lazy(`^[A-Za-z0-9_-]{1,128}$`)

// CheckPlainName returns a fault.Invalid unless name can name a volume or a service.
func CheckPlainName(name string) error {
	if !plainName.MatchString(name) {
		return fault.Invalid.Errorf(`%s cannot be its name: use 1 to 128 letters, digits, "-" and "_"`, quote(name))
	}
	return nil
}

func checkLine(text string) error {
	if text == "" || len(text) > maxCommand || strings.Contains(text, "\x00") || !utf8.ValidString(text) {
		return fault.Invalid.Errorf("needs 1 to %d bytes of text; put a longer script in a file", maxCommand)
	}
	return nil
}

func checkPath(p string) error {
	if len(p) > 1024 || !path.IsAbs(p) || !isPrintable(p) {
		return fault.Invalid.Errorf("%s is not an absolute path of up to 1024 bytes", quote(p))
	}
	return nil
}

func within(p, dir string) bool { return strings.HasPrefix(path.Clean(p)+"/", path.Clean(dir)+"/") }

func checkProtected(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > 255 || strings.Contains(name, "/") || !isPrintable(name) {
		return fault.Invalid.Errorf(`%s is not a name directly in the folder; write one like .git, with no "/"`, quote(name))
	}
	return nil
}

// undoes returns a path that other protects, and that a sandbox could change through m. It is "" if there is none.
func (m Mount) undoes(other Mount) string {
	for _, name := range other.Protect {
		protected := path.Join(other.Host, name)
		same := path.Clean(m.Host) == path.Clean(other.Host) && slices.Contains(m.Protect, name)
		if m.Host != "" && !m.ReadOnly && !same && (path.Clean(m.Host) == "/" || within(protected, m.Host) || within(m.Host, protected)) {
			return protected
		}
	}
	return ""
}

// checkLastMount checks a mount as a whole, and against those before it.
func checkLastMount(mounts []Mount) error {
	m := *last(mounts)
	switch {
	case len(mounts) > maxMounts:
		return fault.Invalid.Errorf("a sandbox may have %d", maxMounts)
	case m.Protect != nil && m.Host == "":
		return fault.Invalid.Errorf("protect is only for a host folder")
	case m.Volume == Any && m.Host == "" && m.Path == "":
		return nil
	case (m.Volume == "") == (m.Host == "") || m.Path == "":
		return fault.Invalid.Errorf("each needs a path, and either a volume or a host folder")
	case path.Clean(m.Path) == "/" || slices.ContainsFunc(strings.Fields("/proc /sys /dev /.forkpen /.disk /.nvidia"), func(dir string) bool { return within(m.Path, dir) }):
		return fault.Invalid.Errorf("%s is the sandbox's own; mount it at another path", quote(m.Path))
	}
	for _, other := range mounts[:len(mounts)-1] {
		if other.Path != "" && (within(m.Path, other.Path) || within(other.Path, m.Path)) {
			return fault.Invalid.Errorf("%s and %s overlap; give each a directory of its own", quote(other.Path), quote(m.Path))
		} else if protected := cmp.Or(m.undoes(other), other.undoes(m)); protected != "" {
			return fault.Invalid.Errorf("%s is protected in one, and could be changed through another; make that one read_only", quote(protected))
		}
	}
	return nil
}

func checkLastService(services []Service) error {
	s := *last(services)
	switch {
	case len(services) > maxServices:
		return fault.Invalid.Errorf("a sandbox may have %d", maxServices)
	case s.Name == "" || s.Command == "":
		return fault.Invalid.Errorf("each needs a name and a command")
	case slices.ContainsFunc(services[:len(services)-1], func(other Service) bool { return other.Name == s.Name }):
		return fault.Invalid.Errorf("two have the name %s; keep one", quote(s.Name))
	}
	return nil
}
