package redact

import (
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/lazy"
)

// colourCode matches a terminal's code for a colour, or the one that grep puts after each.
// It also matches them as JSON writes them, at any depth.
var colourCode = lazy.Regexp(`(?:\x1b|\\+u001[bB])\[[0-9;:]*[mK]`)

// asShown runs find on a text as a terminal shows it, and returns the matches' places in the
// text itself. A colour's code would join the word after it, or part a name from its value.
func asShown(text string, find func(string) []Match) []Match {
	if strings.IndexByte(text, 0x1b) < 0 && !strings.Contains(text, `\u001`) {
		return find(text)
	}
	codes := colourCode().FindAllStringIndex(text, -1)
	var shown strings.Builder
	done := 0
	for _, code := range codes {
		shown.WriteString(text[done:code[0]])
		done = code[1]
	}
	shown.WriteString(text[done:])

	skipped := 0
	// locate returns the place in text of a byte that is shown. It is called in order.
	locate := func(i int) int {
		for len(codes) > 0 && codes[0][0] <= i+skipped {
			skipped += codes[0][1] - codes[0][0]
			codes = codes[1:]
		}
		return i + skipped
	}
	matches := find(shown.String())
	for i := range matches {
		m := &matches[i]
		m.Start = locate(m.Start)
		m.End = locate(m.End-1) + 1
	}
	return matches
}
