package app

import (
	"context"

	"github.com/wfmcp/wfmcp/internal/config"
	"github.com/wfmcp/wfmcp/internal/events"
)

// ReadEvents shows the latest events that the options' store holds, and with follow
// the later ones too, until ctx ends. It needs no config and starts no broker.
func ReadEvents(ctx context.Context, o Options, filter events.Filter, follow bool, show func(events.Page) error) error {
	history, err := openStore(ctx, &o)
	if err != nil {
		return err
	}
	defer history.Close()
	if id, err := config.ParseID(filter.Connection); err == nil {
		filter.Connection = id
	}
	page, err := events.Recent(ctx, history, filter)
	if err == nil {
		err = show(page)
	}
	if err != nil || !follow {
		return err
	}
	if err := events.Follow(ctx, history, page.Next, filter, show); ctx.Err() == nil {
		return err
	}
	return nil
}
