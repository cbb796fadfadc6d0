// Package logging makes the broker's log, keeps known credentials out of it, and
// remembers its latest lines, with those of the servers' stderr.
package logging

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

// name begins each message of the log.
const name = "wfmcp"

// Secrets takes known credentials out of text. A child may print its own.
type Secrets struct {
	mu      sync.Mutex
	byOwner map[string][]string
	current atomic.Pointer[secretSet]
}

type secretSet struct {
	values   []string
	replacer *strings.Replacer
}

// Set names the credentials that an owner holds now, and returns the forms in which
// they are looked for.
func (s *Secrets) Set(owner string, values ...string) []string {
	values = spellings(values)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byOwner == nil {
		s.byOwner = map[string][]string{}
	}
	if slices.Equal(s.byOwner[owner], values) {
		return values
	}
	s.byOwner[owner] = values
	if len(values) == 0 {
		delete(s.byOwner, owner)
	}
	var all, pairs []string
	for _, values := range s.byOwner {
		all = append(all, values...)
	}
	// Longest first, since one secret may hold another.
	slices.SortFunc(all, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range all {
		pairs = append(pairs, value, "[redacted]")
	}
	s.current.Store(&secretSet{all, strings.NewReplacer(pairs...)})
	return values
}

// spellings adds the forms in which secrets reach a log, which escapes its values
// before they are scrubbed, and takes a child's output a line at a time.
func spellings(values []string) (all []string) {
	const minLine = 6 // as for a whole secret; shorter ones, such as a brace, are in ordinary text too
	for _, value := range values {
		parts := []string{value}
		for line := range strings.Lines(value) {
			line = strings.TrimSpace(line)
			if len(line) >= minLine {
				parts = append(parts, line)
			}
		}
		for _, part := range parts {
			quoted := strconv.Quote(part)
			all = append(all, part, quoted[1:len(quoted)-1], strings.ReplaceAll(part, `"`, `\"`))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Scrub returns text without the credentials.
func (s *Secrets) Scrub(text string) string {
	if set := s.current.Load(); set != nil {
		return set.replacer.Replace(text)
	}
	return text
}

// ScrubMessage is Scrub for an error or a line of a log, which is redacted again before it is
// shown. From a text that holds a credential it also removes what only looks like one, since
// that may not be recognised afterwards.
func (s *Secrets) ScrubMessage(text string) string {
	set := s.current.Load()
	if set == nil || set.replacer.Replace(text) == text {
		return text
	}
	return (&redact.JSON{Known: set.find}).Text(text, false)
}

func (set *secretSet) find(text []byte, _ bool) (matches []redact.Match) {
	for _, value := range set.values {
		for done := 0; value != ""; {
			at := bytes.Index(text[done:], []byte(value))
			if at < 0 {
				break
			}
			matches = append(matches, redact.Match{Start: done + at, End: done + at + len(value)})
			done += at + len(value)
		}
	}
	return matches
}

// A scrubber is written one whole log line at a time.
type scrubber struct {
	w     io.Writer
	scrub func(string) string
}

func (s scrubber) Write(line []byte) (int, error) {
	_, err := io.WriteString(s.w, s.scrub(string(line)))
	return len(line), err
}

// New returns a log whose lines pass through scrub. A nil writer discards them.
func New(w io.Writer, level string, scrub func(string) string) hclog.Logger {
	if w == nil {
		return hclog.NewNullLogger()
	}
	return hclog.New(&hclog.LoggerOptions{Name: name, Level: hclog.LevelFromString(level), Output: scrubber{w, scrub}})
}

// Tee returns a writer for New that also keeps each entry, whatever becomes of w.
// It is nil if w is, so that a broker without a log formats none.
func (h *History) Tee(w io.Writer) io.Writer {
	if w == nil {
		return nil
	}
	return io.MultiWriter(h, w)
}
