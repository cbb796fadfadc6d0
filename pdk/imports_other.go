//go:build !wasip1

package pdk

import (
	"fmt"
	"os"
)

// Outside WebAssembly there is no host. These let a plugin compile and vet
// natively, and its own logic be tested there.

func hostHTTP(_, _ uint64) uint64  { return 0 }
func hostState(_, _ uint64) uint64 { return 0 }
func hostFile(_, _ uint64) uint64  { return 0 }
func newBlock([]byte) uint64       { return 0 }
func takeBlock(uint64) []byte      { return nil }
func input() []byte                { return nil }
func setOutput([]byte)             {}
func setError(string)              {}
func setting(string) []byte        { return nil }

func logf(_ level, format string, args ...any) {
	fmt.Fprintln(os.Stderr, fmt.Sprintf(format, args...))
}
