package app

import (
	"context"

	"github.com/wfmcp/wfmcp/internal/config"
	"github.com/wfmcp/wfmcp/internal/events"
	"github.com/wfmcp/wfmcp/internal/store"
)

// ReadEvents shows the latest events that a state folder holds, and with follow
// the later ones too, until ctx ends. It needs no config and starts no broker.
func ReadEvents(ctx context.Context, stateDir string, filter events.Filter, follow bool, show func(events.Page) error) (err error) {
	if stateDir == "" {
		if stateDir, err = store.DefaultDir(); err != nil {
			return err
		}
	}
	history, err := store.Open(ctx, stateDir)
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
