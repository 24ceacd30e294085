package vminit

import (
	"io"
	"net"
	"net/netip"

	"github.com/forkpen/forkpen/internal/steward"
	"github.com/forkpen/forkpen/internal/wire"
)

// ReadDisk is all that a machine does which was booted to read another's disk. It runs nothing that is on that.
func ReadDisk(whole bool) error {
	if err := steps(prepare, func() error { return loadModules("virtio_net", "ext4") }, network); err != nil {
		return err
	}
	l, err := net.Listen("tcp4", netip.AddrPortFrom(wire.GuestAddr, wire.AgentPort).String())
	if err != nil {
		return err
	}
	conn, err := l.Accept()
	if err != nil {
		return err
	}
	frames := wire.NewConn(conn, 0)
	if err := steps(mountOwn, func() error { return steward.ExportUpper(ownMount, frames, whole) }, frames.End); err != nil {
		_ = frames.Fail(err)
	}
	_, err = io.Copy(io.Discard, conn) // the machine ends with this process, and the host may not have all yet
	return err
}
