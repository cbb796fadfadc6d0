//go:build !unix

package wire

import "syscall"

// nonBlockingWriter returns nil: here every write goes through the queue.
func nonBlockingWriter(syscall.Conn) func([]byte) int { return nil }
