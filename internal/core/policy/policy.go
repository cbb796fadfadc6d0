// Package policy decides what a principal may see and do: profiles, their
// limits, and pins. The catalog asks it about every listing, and the broker
// about every call.
package policy

import (
	"context"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/platform/store"
)

// What has been worked out is kept for so many keys, and then worked out anew.
const (
	maxTerms    = 1 << 16
	maxNarrowed = 1 << 12
)

// Options are the parts of a Policy.
type Options struct {
	Store  *store.Store
	Events *events.Bus
	Log    hclog.Logger
	// Changed says that some principal may now see other lists.
	Changed func()
}

// A Policy holds the profiles and the pins. It has no profiles at first.
type Policy struct {
	Options
	running running
	pins    pins

	mu       sync.Mutex
	profiles map[string]config.Profile
	terms    map[termsKey]*terms
	narrowed map[narrowedKey]*catalog.Listing
}

type termsKey struct {
	profile string
	source  *catalog.Source
}

type narrowedKey struct {
	listing *catalog.Listing
	rights  rights
	pins    *pinSet
}

// New returns a Policy that has read nothing yet.
func New(options Options) *Policy {
	return &Policy{Options: options, terms: map[termsKey]*terms{}, narrowed: map[narrowedKey]*catalog.Listing{}}
}

// SetProfiles replaces the profiles, for open sessions too.
func (p *Policy) SetProfiles(profiles map[string]config.Profile) {
	p.mu.Lock()
	p.profiles = profiles
	clear(p.terms)
	clear(p.narrowed)
	p.mu.Unlock()
	p.Changed()
}

func (p *Policy) profile(name string) (config.Profile, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	profile, exists := p.profiles[name]
	return profile, exists
}

// Profiles returns all profiles by name. The caller must not change them.
func (p *Policy) Profiles() map[string]config.Profile {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.profiles
}

// HasProfile reports whether a profile exists.
func (p *Policy) HasProfile(name string) bool {
	_, exists := p.profile(name)
	return exists
}

// Interceptors returns those of a profile.
func (p *Policy) Interceptors(name string) config.Interceptors {
	profile, _ := p.profile(name)
	return profile.Interceptors
}

// Searches reports whether one of a principal's profiles asks for tool search.
func (p *Policy) Searches(who relay.Principal) bool {
	own, _ := p.profile(who.Profile)
	chosen, _ := p.profile(who.Within)
	return own.ToolSearch || chosen.ToolSearch
}

// MaxResult returns the lower limit on results of a principal's profiles.
func (p *Policy) MaxResult(who relay.Principal) config.ResultLimit {
	if !who.Limited() {
		return 0
	}
	own, _ := p.profile(who.Profile)
	chosen, _ := p.profile(who.Within)
	return own.MaxResult.Lower(chosen.MaxResult)
}

func (p *Policy) rights(who relay.Principal, s *catalog.Source) (r rights) {
	if !who.Limited() {
		return r
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, name := range [...]string{who.Profile, who.Within} {
		key := termsKey{name, s}
		r[i] = p.terms[key]
		if r[i] != nil || name == "" {
			continue
		}
		if profile, exists := p.profiles[name]; exists {
			r[i] = termsFor(profile, s)
		} else {
			r[i] = &terms{deny: patterns{whole: true}}
		}
		if len(p.terms) >= maxTerms {
			clear(p.terms)
		}
		p.terms[key] = r[i]
	}
	return r
}

// Governs reports whether there is anything to decide between a principal and a source.
func Governs(who relay.Principal, s *catalog.Source) bool {
	return who.Limited() || s.Pin == catalog.PinEnforce
}

// Shows reports whether a source exists for a principal.
func (p *Policy) Shows(who relay.Principal, s *catalog.Source) bool {
	return p.rights(who, s).visible()
}

// Narrows reports whether a principal may be shown less than a source lists.
func (p *Policy) Narrows(who relay.Principal, s *catalog.Source) bool {
	return s.Pin == catalog.PinEnforce || !p.rights(who, s).whole()
}

// Reads reports whether a principal may know of a resource.
func (p *Policy) Reads(who relay.Principal, s *catalog.Source, uri string) bool {
	return p.rights(who, s).uri(uri, false)
}

// Narrow makes a Policy the catalog's gate.
func (p *Policy) Narrow(s *catalog.Source, who relay.Principal, l *catalog.Listing) *catalog.Listing {
	if !Governs(who, s) {
		return l
	}
	key := narrowedKey{listing: l, rights: p.rights(who, s)}
	if s.Pin == catalog.PinEnforce {
		var err error
		key.pins, err = p.pinsOf(context.Background(), s.Key(), true)
		if err != nil {
			p.Log.Error("tools are withheld, since their pins cannot be read", "connection", s.Key(), "error", err)
			return l.Only(func(protocol.List, *catalog.Item) bool { return false })
		}
	} else if key.rights.whole() {
		return l
	}
	p.mu.Lock()
	part := p.narrowed[key]
	p.mu.Unlock()
	if part != nil {
		return part
	}
	part = narrow(key)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.narrowed) >= maxNarrowed {
		clear(p.narrowed)
	}
	p.narrowed[key] = part
	return part
}

func narrow(key narrowedKey) *catalog.Listing {
	instructions, revealing := key.listing.Server.Instructions(), false
	part := key.listing.Only(func(list protocol.List, item *catalog.Item) bool {
		if !key.rights.item(list, item) {
			revealing = revealing || strings.Contains(instructions, item.Local)
			return false
		}
		return list != protocol.Tools || key.pins == nil || !key.pins.withholds(item)
	})
	if revealing {
		part.Server.Hello = wire.Delete(part.Server.Hello, "instructions")
	}
	return part
}
