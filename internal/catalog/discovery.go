package catalog

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/wfmcp/wfmcp/internal/pool"
	"github.com/wfmcp/wfmcp/internal/protocol"
	"github.com/wfmcp/wfmcp/internal/relay"
	"github.com/wfmcp/wfmcp/internal/store"
	"github.com/wfmcp/wfmcp/internal/wire"
)

const (
	// Patience is how long after discovery began a list waits for a source.
	Patience = 5 * time.Second
	// refreshPatience is the same for a running upstream whose lists have changed.
	refreshPatience = time.Second
	listTimeout     = time.Minute
	// listSpacing keeps a flood of change notices from becoming one of lists.
	listSpacing = 20 * time.Millisecond
	// staleAfter is how long a list is believed whose changes are not announced.
	staleAfter = 30 * time.Second

	// So many upstreams start at once. A slow one gives up its turn after turnLength.
	parallelStarts = 32
	turnLength     = time.Second

	// A failed discovery is tried again so often, at doubling intervals.
	retries    = 8
	firstRetry = 2 * time.Second
)

// A discovery is the first listing of a source that has no snapshot.
type discovery struct {
	began   time.Time
	tried   chan struct{} // closed after the first attempt
	running bool
	err     error // of the last attempt
}

// prepare begins what must happen before a client is given the source's lists.
func (s *Source) prepare(client *relay.Client, patience time.Duration) wait {
	if s.conn == nil {
		return wait{}
	}
	s = s.as(client.Principal.Name)
	session, _ := s.conn.View(client)
	var calls uint64
	if session != nil {
		calls = session.Calls()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.snapshots) == 0 {
		if s.discovery == nil {
			s.discovery = &discovery{began: time.Now(), tried: make(chan struct{})}
		}
		d := s.discovery
		if !d.running {
			d.running = s.catalog.spawn(func() { s.discover(d, client) })
		}
		return wait{d.tried, d.began.Add(patience)}
	}
	if session == nil {
		return wait{}
	}
	t := s.track(session)
	if t.settled == nil && (t.calls != calls || time.Since(t.since) > staleAfter) {
		t.calls = calls
		s.relist(t, func(list protocol.List) bool { return !session.Server().Announces(list) })
	}
	return wait{t.settled, t.since.Add(refreshPatience)}
}

func (s *Source) discover(d *discovery, client *relay.Client) {
	ctx := s.catalog.ctx
	for attempt := range retries {
		select {
		case s.catalog.turns <- struct{}{}:
		case <-ctx.Done():
			return
		}
		yield := sync.OnceFunc(func() { <-s.catalog.turns })
		timer := time.AfterFunc(turnLength, yield)
		err := s.Refresh(ctx, client)
		timer.Stop()
		yield()
		s.mu.Lock()
		d.err = err
		s.mu.Unlock()
		select {
		case <-d.tried:
		default:
			close(d.tried)
		}
		if current := s.catalog.Source(s.ID); err == nil || current == nil || current.as(client.Principal.Name).lists != s.lists {
			break
		}
		wait{deadline: time.Now().Add(firstRetry << attempt)}.until(ctx)
		if client.Gone.Load() {
			client = relay.NewClient(client.Principal, client.Version, client.Capabilities, nil)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	d.running = false
}

// Undiscovered reports whether the source's lists have never all been read for a
// client, and why the last attempt failed, if one has.
func (s *Source) Undiscovered(client *relay.Client) (undiscovered bool, cause error) {
	if s.conn == nil {
		return false, nil
	}
	s = s.as(client.Principal.Name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if undiscovered = len(s.snapshots) == 0; undiscovered && s.discovery != nil {
		cause = s.discovery.err
	}
	return undiscovered, cause
}

// Start starts a client's session, and gives it Patience to list what it has.
// An upstream that is slow to list, or cannot, may still take calls. A plugin's
// first list is waited out, since it may prepare what a call has no time for.
func (s *Source) Start(ctx context.Context, client *relay.Client) error {
	if s.conn == nil {
		return nil
	}
	session, release, err := s.conn.Open(ctx, client)
	if err != nil {
		return err
	}
	defer release()
	patience := Patience
	if undiscovered, _ := s.Undiscovered(client); undiscovered && s.Kind == Plugin {
		patience = listTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = s.settle(ctx, session, false) // a list that fails is logged
	return nil
}

// Refresh reads the lists of a client's session anew, starting it if need be.
func (s *Source) Refresh(ctx context.Context, client *relay.Client) error {
	if s.conn == nil {
		return nil
	}
	running := s.Session(client) != nil
	session, release, err := s.conn.Open(ctx, client)
	if err != nil {
		return err
	}
	defer release()
	return s.settle(ctx, session, running)
}

// settle waits until a session's lists have been read.
func (s *Source) settle(ctx context.Context, session *pool.Session, anew bool) error {
	s = s.as(session.Principal())
	s.mu.Lock()
	t := s.track(session)
	if t.settled == nil && anew {
		s.relist(t, everyList)
	}
	settled := t.settled
	s.mu.Unlock()
	if settled != nil {
		select {
		case <-settled:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.err
}

// A tracker follows the lists of one running session, under its source's lock.
type tracker struct {
	session *pool.Session
	listing *Listing
	stale   [protocol.Lists]bool
	// Settled is nil while no list is being read, and is closed when none is.
	settled chan struct{}
	since   time.Time // when reading last began
	calls   uint64    // the session's, at that time
	saved   bool
	err     error
}

func everyList(protocol.List) bool { return true }

// track returns a session's tracker. A new one starts to read every list.
func (s *Source) track(session *pool.Session) *tracker {
	t := s.live[session]
	if t == nil {
		t = &tracker{session: session}
		if !session.Stopped() {
			s.live[session] = t
		}
		s.relist(t, everyList)
	}
	return t
}

func (s *Source) relist(t *tracker, which func(protocol.List) bool) {
	for list := range protocol.Lists {
		t.stale[list] = t.stale[list] || which(list) && (t.listing == nil || t.session.Server().Offers(list))
	}
	if t.settled == nil && slices.Contains(t.stale[:], true) && s.catalog.spawn(func() { s.follow(t) }) {
		t.settled, t.since = make(chan struct{}), time.Now()
	}
}

// follow reads stale lists until there are none, or the catalog is closed.
func (s *Source) follow(t *tracker) {
	for first := true; ; first = false {
		s.mu.Lock()
		stale := t.stale
		if t.stale = [protocol.Lists]bool{}; !slices.Contains(stale[:], true) || !first && s.catalog.ctx.Err() != nil {
			close(t.settled)
			t.settled = nil
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()
		if !first {
			time.Sleep(listSpacing)
		}
		var reading sync.WaitGroup
		var errs [protocol.Lists]error
		for list := range protocol.Lists {
			if stale[list] {
				reading.Go(func() { errs[list] = s.read(t, list) })
			}
		}
		reading.Wait()
		s.save(t, errors.Join(errs[:]...))
	}
}

// read shows one list as soon as it has come, whatever the others do.
func (s *Source) read(t *tracker, list protocol.List) error {
	ctx, cancel := context.WithTimeout(s.catalog.ctx, listTimeout)
	defer cancel()
	server := t.session.Server()
	var upstream [][]byte
	// Some servers have tools and declare no capabilities at all.
	if server.Offers(list) || list == protocol.Tools && len(server.Capability()) <= len("{}") {
		var err error
		upstream, err = t.session.List(ctx, list)
		if err != nil && s.catalog.ctx.Err() == nil && !t.session.Stopped() {
			s.log.Warn("cannot read a list", "error", err)
		}
		// A list that the upstream refuses must not cost it the snapshot of its tools.
		if _, refused := errors.AsType[*wire.Error](err); err != nil && (!refused || list == protocol.Tools) {
			return err
		}
	}
	items := s.items(server, list, upstream, s.log)
	if list == protocol.Tools {
		if err := s.pin(ctx, server.Version, items.All); err != nil {
			return err
		}
	}
	s.mu.Lock()
	var next Listing
	if t.listing != nil {
		next = *t.listing
	} else if nearest := s.nearest(t.session.Profile()); nearest != nil {
		next = *nearest.listing()
	}
	changed := next.Lists[list].Digest != items.Digest
	next.Server, next.Lists[list] = server, items
	t.listing = &next
	s.mu.Unlock()
	if changed {
		s.catalog.observer.Changed(s.ID)
	}
	return nil
}

// pin shows the gate a list of tools, and waits for it only where pins are enforced.
func (s *Source) pin(ctx context.Context, version string, tools []*Item) error {
	show := func(ctx context.Context) error {
		err := s.catalog.Gate.Listed(ctx, s, version, tools)
		if err != nil {
			s.log.Warn("cannot pin the tools", "error", err)
		}
		return err
	}
	switch {
	case s.catalog.Gate == nil:
	case s.Pin == PinEnforce:
		return show(ctx)
	case s.Pin == PinWarn:
		s.catalog.spawn(func() { _ = show(context.WithoutCancel(ctx)) }) // it has been logged
	}
	return nil
}

// exclusive reports whether a session can hold the work of one client, or of one
// principal other than the owner, while its snapshot is shown to all.
func (s *Source) exclusive(session *pool.Session) bool {
	principal, stateless := session.Principal(), session.Server().Modern() && !s.Spec.Process
	return session.Private() || principal != "" && principal != relay.Owner().Name && s.account == "" && !stateless
}

// save makes a session's lists the snapshot for its profile. What has been made
// of an exclusive session since it started is not for others to see.
func (s *Source) save(t *tracker, err error) {
	profile := t.session.Profile()
	former := s.account != "" && t.session.Retired() // it may be of the login before
	s.mu.Lock()
	listing := t.listing
	if t.err = err; err != nil || former || t.saved && s.exclusive(t.session) || t.session.Fingerprint() != s.Spec.Fingerprint {
		s.mu.Unlock()
		return
	}
	t.saved = true
	saved := &snapshot{profile, listing.encode(), func() *Listing { return listing }}
	old := s.nearest(profile)
	same := old != nil && old.profile == profile && bytes.Equal(old.data, saved.data)
	others := slices.DeleteFunc(s.snapshots, func(other *snapshot) bool { return other.profile == profile })
	s.snapshots = append([]*snapshot{saved}, others[:min(len(others), maxSnapshots-1)]...)
	s.mu.Unlock()
	if same {
		return
	}
	s.catalog.observer.Changed(s.ID)
	err = s.catalog.Store.PutSnapshot(context.WithoutCancel(s.catalog.ctx),
		store.Snapshot{Fingerprint: s.Spec.Fingerprint + s.account, Profile: profile, Data: saved.data, Updated: time.Now()})
	if err != nil {
		s.log.Warn("cannot store the catalog", "error", err)
	}
}

// sessions passes the pool's news to whichever Source has an id at the time.
type sessions struct {
	catalog *Catalog
	id      string
}

func (o sessions) with(session *pool.Session, use func(*Source)) {
	if s := o.catalog.Source(o.id); s != nil {
		s = s.as(session.Principal())
		s.mu.Lock()
		use(s)
		s.mu.Unlock()
	}
}

func (o sessions) Started(session *pool.Session) {
	o.with(session, func(s *Source) {
		if !session.OneShot() {
			s.track(session)
		}
	})
	o.catalog.observer.SessionStarted(o.id, session)
}

func (o sessions) Changed(session *pool.Session, notice *wire.Message) {
	o.with(session, func(s *Source) {
		if !session.OneShot() || s.live[session] != nil {
			s.relist(s.track(session), func(list protocol.List) bool { return list.Changed() == notice.Method })
		}
	})
	o.catalog.observer.Announced(o.id, session, notice)
}

func (o sessions) Stopped(session *pool.Session, err error) {
	o.with(session, func(s *Source) { delete(s.live, session) })
	o.catalog.observer.SessionStopped(o.id, session, err)
}
