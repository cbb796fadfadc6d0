package redact

import (
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/lazy"
)

// terminalCode matches a terminal's control sequence, also as JSON writes it, at any depth.
var terminalCode = lazy.Regexp(`(?:\x1b|\\+u001[bB])\[[0-9;:?]*[A-Za-z]`)

// asShown runs find on a text as a terminal shows it, and returns the matches' places in the
// text itself. A code's last letter would join the word after it, or part a name from its value.
func asShown(text string, find func(string) []Match) []Match {
	if strings.IndexByte(text, 0x1b) < 0 && !strings.Contains(text, `\u001`) {
		return find(text)
	}
	codes := terminalCode().FindAllStringIndex(text, -1)
	var shown strings.Builder
	done := 0
	for _, code := range codes {
		shown.WriteString(text[done:code[0]])
		done = code[1]
		// A colour, or the K that grep puts after each, takes no room. Other codes part words.
		if last := text[done-1]; last != 'm' && last != 'K' {
			shown.WriteByte(' ')
			code[1]--
		}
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
