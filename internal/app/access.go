package app

import (
	"context"
	"fmt"

	"github.com/wfmcp/wfmcp/internal/relay"
)

// accessState is what the broker knows of its callers.
type accessState struct {
	removed []func(ctx context.Context, name string) error
}

// CheckPrincipal returns why a principal, perhaps a stored one, may no longer
// act, or nil. It reads only memory.
func (a *App) CheckPrincipal(p relay.Principal) error {
	if !p.Local {
		return fmt.Errorf("%s is no longer a caller of this broker", p.Name)
	}
	return nil
}

// onPrincipalRemoved adds, during New, a function that deletes what is stored
// under a principal's name. It runs in the one process that removes the principal.
func (a *App) onPrincipalRemoved(forget func(ctx context.Context, name string) error) {
	a.access.removed = append(a.access.removed, forget)
}
