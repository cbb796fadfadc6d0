package events

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

const (
	// minSecret keeps values such as "1" and "true" from being blotted out everywhere.
	minSecret = 6
	// retiredLifetime covers the calls that began with a credential since replaced.
	retiredLifetime = 10 * time.Minute
)

// secrets is the set of values that must appear in no event.
type secrets struct {
	mu      sync.Mutex
	current map[string][]string  // by owner
	retired map[string]time.Time // by value
	built   *matcher             // nil when out of date
}

func (s *secrets) set(owner string, values []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Equal(s.current[owner], values) {
		return
	}
	if s.current == nil {
		s.current, s.retired = map[string][]string{}, map[string]time.Time{}
	}
	now := time.Now()
	maps.DeleteFunc(s.retired, func(_ string, at time.Time) bool { return now.Sub(at) > retiredLifetime })
	for _, value := range s.current[owner] {
		s.retired[value] = now
	}
	s.current[owner] = slices.Clone(values)
	if len(values) == 0 {
		delete(s.current, owner)
	}
	s.built = nil
}

func (s *secrets) matcher() *matcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.built == nil {
		s.built = &matcher{byStart: map[uint16][][]byte{}}
		for value := range s.retired {
			s.built.add(value)
		}
		for _, values := range s.current {
			for _, value := range values {
				s.built.add(value)
			}
		}
	}
	return s.built
}

// matcher finds secret values in one pass over a text, however many there are.
type matcher struct {
	byStart map[uint16][][]byte
	starts  [1 << 16 / 64]uint64 // the keys of byStart, as bits
}

// startOf hashes the first four bytes of text.
func startOf(text []byte) uint16 { return uint16(binary.LittleEndian.Uint32(text) * 0x9e3779b1 >> 16) }

func (m *matcher) add(value string) {
	if len(value) < minSecret {
		return
	}
	start := startOf([]byte(value))
	m.starts[start/64] |= 1 << (start % 64)
	m.byStart[start] = append(m.byStart[start], []byte(value))
	// A header's credential also turns up without its scheme.
	if scheme, token, ok := strings.Cut(value, " "); ok && (strings.EqualFold(scheme, "bearer") || strings.EqualFold(scheme, "basic")) {
		m.add(token)
	}
}

// find calls found with the start and end of each secret in text. They may overlap.
// If text was cut short, a secret's start at its end counts as well.
func (m *matcher) find(text []byte, cut bool, found func(start, end int)) {
	for i := m.nextStart(text, 0); i < len(text); i = m.nextStart(text, i+1) {
		for _, secret := range m.byStart[startOf(text[i:])] {
			if bytes.HasPrefix(text[i:], secret) || cut && bytes.HasPrefix(secret, text[i:]) {
				found(i, min(i+len(secret), len(text)))
			}
		}
	}
}

// nextStart returns the first index from i on where a secret may start, or len(text).
func (m *matcher) nextStart(text []byte, i int) int {
	if len(m.byStart) == 0 {
		return len(text)
	}
	for rest := text[i:]; len(rest) >= 4; rest = rest[1:] {
		if start := startOf(rest); m.starts[start/64]&(1<<(start%64)) != 0 {
			return len(text) - len(rest)
		}
	}
	return len(text)
}

// matches is a redact.Known. It joins those that overlap, of which a repetitive text has many.
func (m *matcher) matches(text []byte, cut bool) (matches []redact.Match) {
	m.find(text, cut, func(start, end int) {
		if last := len(matches) - 1; last >= 0 && start < matches[last].End {
			matches[last].End = max(matches[last].End, end)
		} else {
			matches = append(matches, redact.Match{Start: start, End: end})
		}
	})
	return matches
}
