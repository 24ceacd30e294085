package vminit

import (
	"errors"
	"fmt"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/forkpen/forkpen/internal/wire"
)

// A route is struct rtentry, of netdevice(7)'s ioctls.
type route struct {
	_                 uint64
	to, gateway, mask unix.RawSockaddrInet4
	flags             uint16
	_                 [62]byte
}

// network gives the machine every guest's address. The gateway takes each frame, so there is no ARP.
func network() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	change := func(name string, request uint, fill func(*unix.Ifreq)) error {
		r, err := unix.NewIfreq(name)
		if err != nil {
			return err
		}
		fill(r)
		return unix.IoctlIfreq(fd, request, r)
	}
	set("net/ipv6/conf/eth0/disable_ipv6", "1")
	err = errors.Join(
		change("lo", unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP) }),
		change("eth0", unix.SIOCSIFADDR, func(r *unix.Ifreq) { _ = r.SetInet4Addr(wire.GuestAddr.AsSlice()) }),
		change("eth0", unix.SIOCSIFNETMASK, func(r *unix.Ifreq) { _ = r.SetInet4Addr(net.CIDRMask(wire.PrefixLen, 32)) }),
		change("eth0", unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP | unix.IFF_NOARP) }),
	)
	all := unix.RawSockaddrInet4{Family: unix.AF_INET}
	r := route{to: all, mask: all, gateway: unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: wire.GatewayAddr.As4()}, flags: unix.RTF_UP | unix.RTF_GATEWAY}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCADDRT, uintptr(unsafe.Pointer(&r))); errno != 0 || err != nil {
		return fmt.Errorf("set up the network, which needs virtio_net: %w", errors.Join(err, errno))
	}
	return nil
}
