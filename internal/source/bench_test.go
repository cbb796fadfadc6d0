package source_test

import (
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/internal/mcptest"
)

// BenchmarkCall times whole round trips to the binary over stdio. A ping, which
// the broker answers itself, is what they would cost without the plugin.
func BenchmarkCall(b *testing.B) {
	c := probeSetup(b, mcptest.Servers{"p": entry("probe")}).ServeStdio(mcptest.Options{})
	c.Tools()
	for _, run := range [][3]string{
		{"ping", "ping", ""},
		{"trivial", "tools/call", `{"name":"p__echo","arguments":{"text":"hello"}}`},
		{"1MiB", "tools/call", `{"name":"p__echo","arguments":{"text":"` + strings.Repeat("x", 1<<20) + `"}}`},
	} {
		b.Run(run[0], func(b *testing.B) {
			for b.Loop() {
				c.Request(run[1], run[2]).OK()
			}
		})
	}
}
