package broker

import (
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/core/policy"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/calls"
	"github.com/wfmcp/wfmcp/internal/platform/store"
	"github.com/wfmcp/wfmcp/internal/platform/usage"
)

// maxToolName is the longest name that MCP has a server give a tool.
const maxToolName = 128

// addUsage counts a request that has ended, whatever is recorded of it. The command line's use of
// the broker's own tools is no usage.
func (r *record) addUsage(ended time.Time, outcome string, reply *wire.Message) {
	call, source := r.call, r.call.Source
	if r.broker.usage == nil || r.asked.Kind != wire.Request || policy.IsFree(r.asked.Method) ||
		call.Client.Operator && source != nil && source.Kind == catalog.System {
		return
	}
	totals := store.UsageTotals{
		Calls: 1, Micros: ended.Sub(call.arrived).Microseconds(), RequestBytes: int64(r.asked.Len()), ResponseBytes: int64(reply.Len()),
	}
	switch outcome {
	case calls.Refused:
		totals.Failures, totals.Refused = 1, 1
	case calls.Failed, calls.ErrorResult:
		totals.Failures = 1
	}
	subject := store.UsageSubject{Principal: call.Client.Principal.Name, Tool: r.usageName(totals.Failures > 0 || outcome == calls.Cancelled)}
	if source != nil {
		subject.Connection = source.ID
	}
	r.broker.usage.Add(ended, subject, totals)
}

// usageName is a tool's name if its server has listed it or answered to it, or else a method of MCP's.
func (r *record) usageName(failed bool) string {
	call := r.call
	switch {
	case r.asked.Method != protocol.CallTool && isExtension(r.asked):
		return usage.UnlistedTool
	case strings.HasPrefix(r.asked.Method, "tasks/"):
		return "tasks/*"
	case r.asked.Method != protocol.CallTool:
		return r.asked.Method
	case call.Local == "" || len(call.Local) > maxToolName || failed && call.Item == nil:
		return usage.UnlistedTool
	}
	return call.Local
}
