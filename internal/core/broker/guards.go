package broker

import (
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/core/policy"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
)

// An Approval is what a call needs before it is sent, and who has given it.
type Approval struct {
	// Of says who must approve.
	Of config.Approval
	// Reasons are shown to that person.
	Reasons []string
	// ID names the request for approval, once there is one.
	ID string
	// By is the principal who approved. It is empty until then.
	By string
}

// RequireApproval has the approval link, later in the chain, hold the call for a person.
// Of several requirements the strictest holds. The reason may be empty.
func (c *Call) RequireApproval(of config.Approval, reason string) {
	if !of.Required() {
		return
	}
	if c.Approval == nil {
		c.Approval = new(Approval)
	}
	c.Approval.Of = c.Approval.Of.Stricter(of)
	if reason != "" && !slices.Contains(c.Approval.Reasons, reason) {
		c.Approval.Reasons = append(c.Approval.Reasons, reason)
	}
}

// Refuse answers a call with a Refusal.
func (c *Call) Refuse(reason string) {
	c.refusal = reason
	c.Reply(Refusal(c.Client, c.Message, reason))
}

// Refusal returns a reply with a reason that a model can read: as a tool's failure
// where the request allows for one, and else as an error.
func Refusal(client *relay.Client, request *wire.Message, reason string) *wire.Message {
	if request.Method != protocol.CallTool || protocol.AsksForTask(request) {
		return wire.NewError(nil, wire.Errorf(wire.InvalidRequest, "%s", reason))
	}
	content := wire.Array([][]byte{wire.Object("type", "text", "text", reason)})
	reply := wire.NewResult(nil, wire.Object("content", content, "isError", true))
	if client.Modern() {
		return protocol.Finish(reply, request.Method, nil)
	}
	return reply
}

// Recheck holds a call to the present config, profiles and pins. It is for a link
// that has kept the call waiting, or has changed it.
func (c *Call) Recheck() error {
	b := c.record.broker
	s := b.catalog.For(c.Client).Source(c.Source.ID)
	if s == nil || !s.Enabled || s.Identity != c.Source.Identity {
		return wire.Errorf(wire.InvalidRequest, "%s was changed or removed while the call waited; it has not been sent, so make it again", c.Source.ID)
	}
	if !policy.Governs(c.Client.Principal, s) {
		return nil
	}
	if _, err := b.policy.Check(s, c.Call); err != nil {
		return err
	}
	return b.policy.CheckPin(s, c.Call)
}

// isExtension reports whether MCP does not define a method.
func isExtension(m *wire.Message) bool {
	return !protocol.NeedsID(m.Method) && (m.Kind != wire.Notification || !strings.HasPrefix(m.Method, "notifications/"))
}

// guardNeedsSession reports whether a guarded call must wait for what a running server lists.
func guardNeedsSession(call *relay.Call, t catalog.Target) bool {
	if call.Message.Method != protocol.CallTool || !t.Source.Guarded() {
		return false
	}
	believesHints := t.Source.Trusted && t.Source.Entry.Approval.Required()
	return t.Item == nil || believesHints && !t.Source.Current(call.Client)
}

// applyToolSettings puts fixed and default arguments in place, and notes who must approve.
func applyToolSettings(next Handler) Handler {
	return refusing(func(call *Call) error {
		entry := call.Source.Entry
		switch {
		case entry == nil || len(entry.Tools) == 0 && !entry.Guarded():
			return nil
		case call.Message.Method == protocol.CallTool:
			return guardTool(call, entry)
		case isExtension(call.Message):
			return guardExtension(call, entry)
		}
		return nil
	}, next)
}

func guardTool(call *Call, entry *config.Connection) error {
	item := call.Item
	if item == nil {
		// A server may take another spelling of a guarded tool's name.
		if entry.Guarded() {
			return catalog.Unknown(protocol.Tools, call.Local)
		}
		return nil
	}
	m, err := item.WithArguments(call.Message)
	if err != nil {
		return err
	}
	if m != call.Message {
		call.Call = call.With(m)
		call.Header = nil // which mirrors the caller's arguments
	}
	switch {
	case item.Settings != nil && item.Settings.Approval != "":
		call.RequireApproval(item.Settings.Approval, "")
	case !entry.Trusted || !wire.IsTrue(wire.Get(item.Raw, "annotations", "readOnlyHint")):
		call.RequireApproval(entry.Approval, "")
	}
	return nil
}

// guardExtension takes a method that MCP does not define for one that can do what the
// tool it names does, and that is not read-only.
func guardExtension(call *Call, entry *config.Connection) error {
	call.RequireApproval(entry.Approval, "")
	if call.Message.Name() == "" {
		return nil
	}
	settings, _ := entry.Tools.For(call.Message.Name())
	if len(settings.Fixed) > 0 {
		return wire.Errorf(wire.InvalidParams, "%s: the tool %.200q has fixed arguments, so only tools/call can name it", call.Source.ID, call.Message.Name())
	}
	call.RequireApproval(settings.Approval, "")
	return nil
}
