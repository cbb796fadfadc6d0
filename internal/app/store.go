package app

import (
	"context"

	"github.com/wfmcp/wfmcp/internal/store"
)

// openStore opens the store that the options name, and fills in their state folder.
func openStore(ctx context.Context, o *Options) (_ *store.Store, err error) {
	if o.StateDir == "" {
		if o.StateDir, err = store.DefaultDir(); err != nil {
			return nil, err
		}
	}
	if o.Store != "" {
		return store.Connect(ctx, o.Store)
	}
	return store.Open(ctx, o.StateDir)
}
