package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/wfmcp/wfmcp/internal/core/pool"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

const (
	// maxHomes bounds those kept in memory. The store has them all.
	maxHomes = 100000
	// maxClaims allows for a stored home that is gone, and for a rival's claim.
	maxClaims = 3
)

// A home is the replica that has a principal's session with a connection whose
// session is "client". A modern client brings no handle that would say so.
type home struct {
	replica string
	checked time.Time
}

// home returns the peer that must serve a request, or nil if this replica may.
func (v *visit) home(client *relay.Client, m *wire.Message) (*peer, error) {
	s := v.route.Destination(v.request.Context(), client, m)
	if s == nil || s.Spec.Strategy != pool.PerClient {
		return nil, nil
	}
	p, err := v.findHome(v.request.Context(), v.digest("home", v.principal.Name, s.ID))
	if err != nil {
		v.options.Log.Warn("cannot tell which replica has a session", "connection", s.Key(), "error", err)
		return nil, fmt.Errorf("%s: the store is needed to find the replica that has this session, and is away; try again later", s.ID)
	}
	return p, nil
}

func (r *Replica) findHome(ctx context.Context, name string) (*peer, error) {
	r.mu.Lock()
	known := r.homes[name]
	r.mu.Unlock()
	p, fit := r.fit(ctx, known.replica)
	if fit && time.Since(known.checked) < rereadEvery {
		return p, nil
	}
	// One that is fit is asked about again, as others may have given it up while it hung.
	for range maxClaims {
		candidate, replace := known.replica, ""
		if !fit {
			candidate, replace = r.candidate(), known.replica
		}
		claiming, cancel := context.WithTimeout(ctx, storeTimeout)
		id, err := r.options.Store.ClaimHome(claiming, name, candidate, replace)
		cancel()
		if err != nil && !fit {
			return nil, err
		} else if err != nil {
			break
		}
		known.replica = id
		p, fit = r.fit(ctx, id)
		if fit || id == candidate {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.homes) >= maxHomes {
		clear(r.homes)
	}
	r.homes[name] = home{known.replica, time.Now()}
	return p, nil
}

// fit reports whether a replica can be a home. The peer is nil for this one.
func (r *Replica) fit(ctx context.Context, id string) (*peer, bool) {
	if id == r.record.ID {
		return nil, !closed(r.draining)
	}
	p := r.find(ctx, id)
	return p, p != nil && p.last() != draining
}

// candidate is this replica, unless it is draining and another is not.
func (r *Replica) candidate() string {
	if closed(r.draining) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for id, p := range r.peers {
			if p.last() == ready {
				return id
			}
		}
	}
	return r.record.ID
}
