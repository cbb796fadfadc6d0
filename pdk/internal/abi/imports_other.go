//go:build !wasip1

package abi

import (
	"fmt"
	"os"
)

// Outside WebAssembly there is no host. These let a plugin compile and vet
// natively, and its own logic be tested there.

func HTTP(_, _ uint64) uint64  { return 0 }
func State(_, _ uint64) uint64 { return 0 }
func File(_, _ uint64) uint64  { return 0 }
func NewBlock([]byte) uint64   { return 0 }
func TakeBlock(uint64) []byte  { return nil }
func input() []byte            { return nil }
func setOutput([]byte)         {}
func setError(string)          {}
func Setting(string) []byte    { return nil }

func Logf(_ Level, format string, args ...any) {
	fmt.Fprintln(os.Stderr, fmt.Sprintf(format, args...))
}
