package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

const (
	// FirstListWait is how long a command waits for a server that has never been listed. It outlasts
	// the default start_timeout, so that a first download can end, and a failure has its own reason.
	FirstListWait = 3 * time.Minute
	// quietWait is how long a wait lasts before the caller is told what it is for.
	quietWait = 2 * time.Second
)

// announceWait tells the caller which sources have yet to answer, if done is not called soon.
func announceWait(caller Caller, sources []*catalog.Source, timeout time.Duration) (done func()) {
	if caller.Terminal == nil || timeout <= quietWait {
		return func() {}
	}
	told := make(chan struct{})
	timer := time.AfterFunc(quietWait, func() {
		defer close(told)
		var ids []string
		for _, s := range sources {
			if undiscovered, failure := s.Undiscovered(caller.Client); undiscovered && failure == nil {
				ids = append(ids, s.ID)
			}
		}
		if ids != nil {
			caller.Terminal.Warn(fmt.Sprintf("waiting for %s to answer; a first start can be slow", strings.Join(ids, ", ")))
		}
	})
	return func() {
		if !timer.Stop() {
			<-told
		}
	}
}

// awaitDestination waits for the servers that are starting for the first time, unless another has what a request names.
func (a admin) awaitDestination(ctx context.Context, caller Caller, request *wire.Message) {
	route := a.Broker.Merged()
	if route.Destination(ctx, caller.Client, request) != nil {
		return
	}
	sources := route.Sources(caller.Client)
	defer announceWait(caller, sources, FirstListWait)()
	a.awaitLists(ctx, caller.Client, sources, FirstListWait)
}
