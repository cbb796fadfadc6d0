//go:build unix

package wire

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// nonBlockingWriter returns a function that writes what conn takes at once, or
// nil if conn would block. An error counts as nothing written: the ordinary
// write that follows reports it. The function is not for concurrent use.
func nonBlockingWriter(conn syscall.Conn) func([]byte) int {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	flags := 0
	if raw.Control(func(fd uintptr) { flags, err = unix.FcntlInt(fd, unix.F_GETFL, 0) }) != nil ||
		err != nil || flags&unix.O_NONBLOCK == 0 {
		return nil
	}
	var pending []byte
	var written int
	write := func(fd uintptr) bool {
		written, _ = syscall.Write(int(fd), pending)
		return true
	}
	return func(line []byte) int {
		pending, written = line, 0
		_ = raw.Write(write)
		return max(written, 0)
	}
}
