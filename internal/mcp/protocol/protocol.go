// Package protocol holds what the MCP specification says about its revisions:
// their names, methods, error codes, per-request metadata and HTTP headers.
package protocol

import (
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// The revisions of MCP. Their names sort by age.
const (
	// V20241007 is a draft of the first. The official TypeScript client takes it from a server.
	V20241007 = "2024-10-07"
	V20241105 = "2024-11-05"
	V20250326 = "2025-03-26"
	V20250618 = "2025-06-18"
	V20251125 = "2025-11-25"
	V20260728 = "2026-07-28"

	// LatestLegacy is the last revision with a handshake and sessions.
	LatestLegacy = V20251125
	// Modern is the revision in which each request stands alone.
	Modern = V20260728
)

// Versions returns the supported revisions, newest first.
func Versions() []string {
	return []string{V20260728, V20251125, V20250618, V20250326, V20241105}
}

// IsLegacy reports whether a revision is a supported one with a handshake.
func IsLegacy(version string) bool {
	return version != Modern && slices.Contains(Versions(), version)
}

// The methods that the broker acts on.
const (
	Initialize    = "initialize"
	Discover      = "server/discover"
	Ping          = "ping"
	CallTool      = "tools/call"
	GetPrompt     = "prompts/get"
	ReadResource  = "resources/read"
	Subscribe     = "resources/subscribe"
	Unsubscribe   = "resources/unsubscribe"
	Complete      = "completion/complete"
	SetLevel      = "logging/setLevel"
	Listen        = "subscriptions/listen"
	ListTasks     = "tasks/list"
	GetTask       = "tasks/get"
	TaskResult    = "tasks/result"
	CancelTask    = "tasks/cancel"
	ListRoots     = "roots/list"
	CreateMessage = "sampling/createMessage"
	Elicit        = "elicitation/create"

	Initialized     = "notifications/initialized"
	Cancelled       = "notifications/cancelled"
	Progress        = "notifications/progress"
	Log             = "notifications/message"
	ResourceUpdated = "notifications/resources/updated"
	RootsChanged    = "notifications/roots/list_changed"
	Acknowledged    = "notifications/subscriptions/acknowledged"
	TaskStatus      = "notifications/tasks/status"
	TaskChanged     = "notifications/tasks"

	ElicitationComplete = "notifications/elicitation/complete"
)

// The error codes that MCP adds to JSON-RPC's.
const (
	ResourceNotFound   = -32002 // legacy only
	URLElicitation     = -32042 // legacy only
	HeaderMismatch     = -32020
	MissingCapability  = -32021
	UnsupportedVersion = -32022
)

// The keys that MCP reserves in _meta and among extensions.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo   = "io.modelcontextprotocol/clientInfo"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaServerInfo   = "io.modelcontextprotocol/serverInfo"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
	MetaRelatedTask  = "io.modelcontextprotocol/related-task"
	TasksExtension   = "io.modelcontextprotocol/tasks"
	AppsExtension    = "io.modelcontextprotocol/ui"
)

// Empty returns an empty JSON object.
func Empty() []byte { return []byte("{}") }

// Interactive reports whether a modern request may be answered input_required.
func Interactive(method string) bool {
	return method == CallTool || method == GetPrompt || method == ReadResource
}

// AsksForTask reports whether a legacy request is to run as a task.
func AsksForTask(request *wire.Message) bool { return request.OtherParam("task") != nil }

// NeedsID reports whether a method is one of the protocol's requests to a server.
func NeedsID(method string) bool {
	_, isList := ListOf(method)
	return isList || Interactive(method) || LegacyOnly(method) || strings.HasPrefix(method, "tasks/") ||
		method == Discover || method == Listen || method == Complete
}

// LegacyOnly reports whether the modern revision has dropped a request.
func LegacyOnly(method string) bool {
	switch method {
	case Initialize, Ping, SetLevel, Subscribe, Unsubscribe, ListTasks, TaskResult:
		return true
	}
	return false
}

// Unsupported returns the error for a revision that is not spoken here.
func Unsupported(requested string) *wire.Error {
	var supported [][]byte
	for _, version := range Versions() {
		supported = append(supported, wire.Quote(version))
	}
	err := wire.Errorf(UnsupportedVersion, "unsupported protocol version %.40q", requested)
	err.Data = wire.Object("supported", wire.Array(supported), "requested", requested)
	return err
}

// NoMethod returns the error for an unknown method.
func NoMethod(method string) *wire.Error {
	return wire.Errorf(wire.MethodNotFound, "method not found: %.100q", method)
}

// A Level is the severity of a log message. Zero is none.
type Level int32

// Debug is the lowest severity.
const Debug Level = 1

func levels() []string {
	return []string{"", "debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}
}

// ParseLevel returns the level that a JSON string names, or zero.
func ParseLevel(raw []byte) Level { return Level(max(0, slices.Index(levels(), wire.String(raw)))) }

func (l Level) String() string { return levels()[l] }

// Stamp returns a request with the _meta that the modern revision asks for.
func Stamp(m *wire.Message, capabilities, info []byte, level Level) *wire.Message {
	meta := m.Meta()
	if !wire.IsObject(meta) {
		meta = Empty()
	}
	meta = wire.Set(wire.Set(meta, wire.Quote(Modern), MetaVersion), capabilities, MetaCapabilities)
	if info != nil {
		meta = wire.Set(meta, info, MetaClientInfo)
	}
	if level != 0 {
		meta = wire.Set(meta, wire.Quote(level.String()), MetaLogLevel)
	}
	return m.With(meta, "params", "_meta")
}

// WithoutMeta drops keys from the _meta of a message's params or result, and
// the _meta itself if that empties it.
func WithoutMeta(m *wire.Message, keys ...string) *wire.Message {
	meta, parent := m.Meta(), "params"
	if m.Kind == wire.Response {
		parent = "result"
	}
	found, others := make([]string, 0, len(keys)), false
	for name := range wire.Members(meta) {
		if !slices.Contains(keys, name) {
			others = true
		} else if !slices.Contains(found, name) {
			found = append(found, name)
		}
	}
	if len(found) == 0 {
		return m
	}
	if others {
		for _, key := range found {
			meta = wire.Delete(meta, key)
		}
		return m.With(meta, parent, "_meta")
	}
	return m.WithoutMeta()
}

// Finish returns a reply with what the modern revision adds to every result.
// Cache hints say "private" and "at once", since a legacy server promises no more.
func Finish(reply *wire.Message, method string, serverInfo []byte) *wire.Message {
	result := reply.Result()
	if !wire.IsObject(result) {
		return reply
	}
	_, isList := ListOf(method)
	cached := isList || method == ReadResource || method == Discover
	if !cached && reply.Meta() == nil && !reply.HasResultType() { // as for most calls, whose results can be large
		if serverInfo == nil {
			return reply.Extended([]byte(`{"resultType":"complete"}`))
		}
		return reply.Extended(slices.Concat([]byte(`{"resultType":"complete","_meta":{"`+MetaServerInfo+`":`), serverInfo, []byte("}}")))
	}
	result = wire.Set(result, []byte(`"complete"`), "resultType")
	if cached {
		result = wire.Set(wire.Set(result, []byte("0"), "ttlMs"), []byte(`"private"`), "cacheScope")
	}
	if serverInfo != nil {
		result = wire.Set(result, serverInfo, "_meta", MetaServerInfo)
	}
	return reply.With(result, "result")
}
