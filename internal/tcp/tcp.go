// Package tcp makes connections that notice when the other machine has gone silent.
package tcp

import (
	"net"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Dialer returns one whose connections fail once nothing has been acknowledged for so long. Keep-alives
// alone see to that only while there is nothing to send, and Linux would otherwise try for a quarter of an hour.
func Dialer(silence time.Duration) *net.Dialer {
	return &net.Dialer{
		Timeout:         min(silence, 5*time.Second),
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: silence / 2, Interval: silence / 5, Count: 3},
		Control: func(network, _ string, c syscall.RawConn) (err error) {
			if strings.HasPrefix(network, "tcp") {
				_ = c.Control(func(fd uintptr) {
					err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silence.Milliseconds()))
				})
			}
			return err
		},
	}
}
