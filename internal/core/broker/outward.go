package broker

import (
	"context"
	"strings"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// An outward sink rewrites what one source sends back on the merged route.
type outward struct {
	route    Route
	call     *Call
	sink     relay.Sink
	shownURI string // that the client asked for
}

func (o *outward) Notify(m *wire.Message) { o.sink.Notify(showTasks(o.call.Source.ID, m)) }

func (o *outward) SendRequest(ctx context.Context, m *wire.Message, answer func(*wire.Message)) {
	o.sink.SendRequest(ctx, showTasks(o.call.Source.ID, m), func(response *wire.Message) { answer(hideRelatedTask(o.call.Source.ID, response)) })
}

func (o *outward) Reply(m *wire.Message) {
	request := o.call.Message
	if m.ResultType() == "task" || strings.HasPrefix(request.Method, "tasks/") || protocol.AsksForTask(request) {
		m = showTasks(o.call.Source.ID, m)
	}
	if m.MentionsURI() && m.Result() != nil {
		m = o.showURIs(m)
	}
	o.sink.Reply(m)
}

// showURIs visits the places where a result links to or embeds a resource.
func (o *outward) showURIs(m *wire.Message) *wire.Message {
	view, asked := o.route.keptView(o.call.Client), o.call.Message.URI()
	resource := func(object []byte, path ...string) []byte {
		uri := wire.String(wire.Get(object, path...))
		shown := o.shownURI
		if uri != asked {
			shown = view.ShowURI(o.call.Source, uri)
		}
		if uri == "" || shown == uri {
			return object
		}
		return wire.Set(object, wire.Quote(shown), path...)
	}
	block := func(object []byte, path ...string) []byte {
		switch wire.String(wire.Get(object, append(path, "type")...)) {
		case "resource_link":
			return resource(object, append(path, "uri")...)
		case "resource":
			return resource(object, append(path, "resource", "uri")...)
		}
		return object
	}
	content := func(b []byte) []byte { return block(b) }
	switch o.call.Message.Method {
	case protocol.ReadResource:
		return m.Map(func(contents []byte) []byte { return resource(contents, "uri") }, "result", "contents")
	case protocol.GetPrompt:
		return m.Map(func(message []byte) []byte { return block(message, "content") }, "result", "messages")
	case "tasks/get":
		return m.Map(content, "result", "result", "content")
	}
	return m.Map(content, "result", "content")
}
