package frontend

import (
	"io"
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/internal/protocol"
	"github.com/wfmcp/wfmcp/internal/wire"
)

// flood returns how many bytes of log lines are taken.
func flood(push func(*wire.Message) bool) (taken int) {
	line := wire.NewNotification(protocol.Log, wire.Object("data", strings.Repeat("x", 1<<20)))
	for push(line) {
		taken += line.Len()
	}
	return taken
}

func TestOneServersFloodLeavesRoomForAnothersQuestion(t *testing.T) {
	unread, w := io.Pipe()
	defer unread.Close()
	for name, out := range map[string]stream{
		"stdio": lines{wire.NewOutbox(w)}, "HTTP": &queue{limit: maxBacklog},
	} {
		if flood(out.push); !out.push(wire.NewRequest(protocol.ListRoots, nil).WithNumber(1)) {
			t.Errorf("%s: the question is refused", name)
		}
	}
}

// On the transport of 2024-11-05 they share a stream, and a reply that finds no room ends the session.
func TestFloodLeavesRoomForReplies(t *testing.T) {
	q := &queue{limit: 4 * maxBacklog}
	if flood(q.push); !q.push(wire.NewResult([]byte("1"), protocol.Empty())) {
		t.Error("the reply is refused")
	}
}

func TestLittleIsHeldForAClientThatIsNotReady(t *testing.T) {
	if taken := flood(new(session).send); taken > 2<<20 {
		t.Errorf("%d bytes are held", taken)
	}
}
