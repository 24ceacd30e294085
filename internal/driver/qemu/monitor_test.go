package qemu

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

// saying returns a monitor whose QEMU sends this, and then nothing.
func saying(t *testing.T, text string) *monitor {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "ours"), os.NewFile(uintptr(fds[1]), "theirs")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer theirs.Close()
		_, _ = bufio.NewReader(theirs).ReadString('\n')
		_, _ = io.WriteString(theirs, text)
	}()
	m := newMonitor(context.Background(), conn.(*net.UnixConn))
	t.Cleanup(m.close)
	return m
}

func TestMonitorTrustsNothing(t *testing.T) {
	if status, err := saying(t, `{"event": "STOP"}`+"\r\n"+`{"return": {"status": "paused"}}`+"\r\n").status(); status != "paused" || err != nil {
		t.Errorf("got %q, %v", status, err)
	}
	for _, text := range []string{"", "junk\n", `{"return": 1}` + "\n", `{"return": {"status": "` + strings.Repeat("x", maxLine) + `"}}` + "\n"} {
		if _, err := saying(t, text).status(); !errors.Is(err, errSilent) {
			t.Errorf("%.30q gave %v", text, err)
		}
	}
	_, err := saying(t, `{"error": {"desc": "\u001b[2J`+strings.Repeat("x", 9000)+`"}}`+"\n").status()
	if err == nil || strings.Contains(err.Error(), "\x1b") || len(err.Error()) > 400 {
		t.Errorf("a refusal became %.500q", err)
	}
}

func TestMemoryNeedsTheMachineThatSavedIt(t *testing.T) {
	kvm, emulating, here := host{}, host{noKVM: errors.New("none")}, hostCPU()
	for _, c := range []struct {
		host  host
		saved recipe
		allow bool
		want  string
	}{
		{kvm, recipe{CPU: here}, false, ""},
		{kvm, recipe{CPU: here, Emulated: true}, true, ""},
		{kvm, recipe{CPU: here, Emulated: true}, false, "does not allow"},
		{emulating, recipe{CPU: here}, true, "saved under KVM"},
		{kvm, recipe{CPU: cpu{Features: []string{"avx9"}}}, false, "has avx9"},
		{emulating, recipe{CPU: cpu{CounterKHz: 2*here.CounterKHz + 1}, Emulated: true}, true, "another speed"},
	} {
		if err := c.host.runs(c.saved, c.allow); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
