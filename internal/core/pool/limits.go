package pool

import (
	"context"
	"fmt"
	"time"

	"github.com/wfmcp/wfmcp/internal/mcp/relay"
)

// admit counts a session against the limits, stopping idle ones to make room.
func (p *Pool) admit(ctx context.Context, s *Session) error {
	for {
		p.mu.Lock()
		competitors, refusal := p.competitors(s)
		if refusal == nil {
			p.admitted[s] = struct{}{}
			p.mu.Unlock()
			return nil
		}
		victim := evict(competitors, s.Principal())
		p.mu.Unlock()
		if victim == nil {
			return refusal
		}
		select {
		case <-victim.gone:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// A limitError refuses a session through no fault of its upstream.
type limitError struct {
	limit   int
	setting string
}

func (e *limitError) Error() string {
	return fmt.Sprintf("all %d upstream sessions are in use; try later, or raise %s", e.limit, e.setting)
}

// competitors returns the sessions that fill the narrowest limit that s would pass.
func (p *Pool) competitors(s *Session) ([]*Session, error) {
	var all, connection, principal, principalEverywhere []*Session
	for other := range p.admitted {
		all = append(all, other)
		if other.Principal() == s.Principal() {
			principalEverywhere = append(principalEverywhere, other)
		}
		if other.conn.group != s.conn.group {
			continue
		}
		connection = append(connection, other)
		if other.Principal() == s.Principal() {
			principal = append(principal, other)
		}
	}
	full := func(sessions []*Session, limit int) bool { return limit > 0 && len(sessions) >= limit }
	connectionShare, poolShare := relay.Share(s.Principal(), s.spec.MaxSessions), relay.Share(s.Principal(), p.MaxSessions)
	switch {
	case full(principal, s.spec.MaxSessionsPerPrincipal):
		return principal, &limitError{s.spec.MaxSessionsPerPrincipal, "this server's wfmcp.max_sessions_per_principal"}
	case full(principal, connectionShare) && connectionShare < s.spec.MaxSessions:
		return principal, &limitError{connectionShare, "this server's wfmcp.max_sessions, of which that is one caller's share"}
	case full(principalEverywhere, poolShare) && poolShare < p.MaxSessions:
		return principalEverywhere, &limitError{poolShare, "wfmcp.limits.max_sessions, of which that is one caller's share"}
	case full(connection, s.spec.MaxSessions):
		return connection, &limitError{s.spec.MaxSessions, "this server's wfmcp.max_sessions"}
	case full(all, p.MaxSessions):
		return all, &limitError{p.MaxSessions, "wfmcp.limits.max_sessions"}
	}
	return nil, nil
}

// evict returns a session that is stopping. If none is, it stops the one whose loss
// costs least, and among equals the one that has been idle longest.
func evict(sessions []*Session, principal string) *Session {
	for {
		var victim *Session
		var oldest time.Time
		least := notEvictable
		for _, s := range sessions {
			s.conn.mu.Lock()
			stopping, cost, used := s.Stopped(), s.evictionCost(principal), s.lastUsed
			s.conn.mu.Unlock()
			if stopping {
				return s
			}
			if cost < least || cost == least && used.Before(oldest) {
				victim, least, oldest = s, cost, used
			}
		}
		if victim == nil {
			return nil
		}
		victim.conn.mu.Lock()
		if victim.evictionCost(principal) <= least {
			victim.noteEviction()
			victim.stop(errEvicted)
		}
		victim.conn.mu.Unlock()
	}
}

// An evictionCost says who would lose state if a session were stopped.
type evictionCost int

const (
	unusedSession evictionCost = iota
	// usersAway is that of a session whose clients may all have left without a word.
	usersAway
	// ownerIdle is that of a connected client's own session, once it has been idle for its idle_timeout.
	ownerIdle
	sharedInUse
	notEvictable
)

// evictionCost is that of making room for a principal, who cannot take the session of another's
// connected client. It needs the connection locked.
func (s *Session) evictionCost(principal string) evictionCost {
	if s.busy() {
		return notEvictable
	}
	if !s.holdsState() {
		return unusedSession
	}
	for program := range s.programs {
		if program.Away.Load() {
			continue
		}
		if !s.Private() {
			return sharedInUse
		}
		if timeout := s.conn.spec.IdleTimeout; s.Principal() == principal && timeout > 0 && time.Since(s.lastUsed) >= timeout {
			return ownerIdle
		}
		return notEvictable
	}
	return usersAway
}
