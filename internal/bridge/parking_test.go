package bridge

import (
	"context"
	"testing"
	"time"

	"github.com/wfmcp/wfmcp/internal/protocol"
	"github.com/wfmcp/wfmcp/internal/relay"
	"github.com/wfmcp/wfmcp/internal/wire"
)

// A cancellation can end a call while its server's request is on the way.
func TestQuestionThatComesAfterTheReplyIsRefused(t *testing.T) {
	client := relay.NewClient(relay.Owner(), protocol.Modern, []byte(`{"roots":{}}`), nil)
	call := relay.NewCall(client, wire.NewRequest(protocol.CallTool, nil), relay.Notifications(nil), func(*wire.Message) {})
	var answer *wire.Message
	NewParking(1, time.Minute).Handle(t.Context(), "", call, relay.HandlerFunc(func(_ context.Context, call *relay.Call) {
		call.Succeed(protocol.Empty())
		call.Ask(t.Context(), wire.NewRequest(protocol.ListRoots, nil), func(m *wire.Message) { answer = m })
	}))
	if answer == nil || answer.Failure() == nil {
		t.Errorf("got %v, want an error", answer)
	}
}
