package redact

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// minKept is how many bytes of a string Shorten keeps at least.
const minKept = 32

// Shorten returns a JSON value in at most limit bytes, or src itself if that fits.
// It cuts the longest strings to one length and ends each with an ellipsis, so that
// every key and every short value stays. Where that is not enough it drops the ends of
// long arrays, and last of all those of objects. The result is valid if src is.
func Shorten(src []byte, limit int) []byte {
	if len(src) <= limit {
		return src
	}
	const all = math.MaxInt
	s := shortener{limit: limit, out: make([]byte, 0, limit+2*minKept)}
	for _, most := range [][2]int{{all, all}, {100, all}, {10, all}, {1, all}, {1, 100}, {1, 10}, {0, 1}} {
		s.maxElements, s.maxMembers = most[0], most[1]
		if !s.copy(src, minKept) {
			continue
		}
		// A cut moves back to the start of a character, so the first try may look smaller than it is.
		if !s.copy(src, fairLength(s.lengths, limit-len(s.out)-s.movedBack)) {
			s.copy(src, minKept)
		}
		return s.out
	}
	return []byte("null")
}

// fairLength returns how long strings of these lengths may be, if spare bytes are
// left once each is cut to minKept.
func fairLength(lengths []int, spare int) int {
	slices.Sort(lengths)
	for i, length := range lengths {
		share := max(spare, 0) / (len(lengths) - i)
		if length-minKept > share {
			return minKept + share
		}
		spare -= length - minKept
	}
	return math.MaxInt
}

// A shortener copies JSON within its bounds.
type shortener struct {
	limit, maxString, maxElements, maxMembers int

	in, out   []byte
	lengths   []int // of the strings that were cut
	movedBack int   // by all the cuts together
}

// copy reports whether src fits once its strings are cut to maxString.
func (s *shortener) copy(src []byte, maxString int) bool {
	s.in, s.out, s.lengths, s.movedBack, s.maxString = src, s.out[:0], s.lengths[:0], 0, maxString
	return s.value() && len(s.out) <= s.limit
}

func (s *shortener) next() byte {
	s.in = bytes.TrimLeft(s.in, " \t\r\n,:")
	if len(s.in) == 0 {
		return 0
	}
	return s.in[0]
}

func (s *shortener) take(n int) []byte {
	taken := s.in[:n]
	s.in = s.in[n:]
	return taken
}

func (s *shortener) value() bool {
	switch s.next() {
	case 0, ']', '}':
		return false
	case '{':
		return s.container('}', s.maxMembers)
	case '[':
		return s.container(']', s.maxElements)
	case '"':
		return s.string()
	}
	end := bytes.IndexAny(s.in, " \t\r\n,]}")
	if end < 0 {
		end = len(s.in)
	}
	return s.add(s.take(end))
}

func (s *shortener) add(text []byte) bool {
	if len(s.out)+len(text) > s.limit {
		return false
	}
	s.out = append(s.out, text...)
	return true
}

func (s *shortener) string() bool {
	quoted := s.take(stringLength(s.in))
	if len(quoted)-len(`""`)-len(cutMark) <= s.maxString {
		return s.add(quoted)
	}
	end := characterStart(quoted, 1+s.maxString)
	s.lengths = append(s.lengths, len(quoted)-len(`""`)-len(cutMark))
	s.movedBack += 1 + s.maxString - end
	return s.add(quoted[:end]) && s.add([]byte(cutMark+`"`))
}

func (s *shortener) container(end byte, most int) bool {
	if !s.add(s.take(1)) {
		return false
	}
	for count := 0; s.next() != end; count++ {
		if count > 0 {
			s.out = append(s.out, ',')
		}
		if count == most {
			return s.dropRest(end)
		}
		if end == '}' && (s.next() != '"' || !s.add(s.take(stringLength(s.in))) || !s.add([]byte(":"))) {
			return false
		}
		if !s.value() {
			return false
		}
	}
	return s.add(s.take(1))
}

// dropRest closes the open container, with an ellipsis for what it still holds.
func (s *shortener) dropRest(end byte) bool {
	for depth := 1; depth > 0; {
		at := bytes.IndexAny(s.in, `"[]{}`)
		if at < 0 {
			return false
		}
		s.in = s.in[at:]
		switch s.in[0] {
		case '"':
			s.take(stringLength(s.in))
			continue
		case '[', '{':
			depth++
		default:
			depth--
		}
		s.take(1)
	}
	if end == '}' {
		return s.add([]byte(`"` + cutMark + `":"` + cutMark + `"}`))
	}
	return s.add([]byte(`"` + cutMark + `"]`))
}

// stringLength returns the length of the JSON string that text starts with, with its quotes.
func stringLength(text []byte) int {
	for at := 1; ; {
		quote := bytes.IndexByte(text[at:], '"')
		if quote < 0 {
			return len(text)
		}
		at += quote
		backslashes := 0
		for text[at-1-backslashes] == '\\' {
			backslashes++
		}
		at++
		if backslashes%2 == 0 {
			return at
		}
	}
}

// characterStart returns the last place up to limit at which a JSON string can be cut.
func characterStart(quoted []byte, limit int) int {
	at := 1
	for {
		size := 1
		switch rest := quoted[at:]; {
		case len(rest) > 3 && rest[0] == '\\' && rest[1] == 'u' && rest[2]|0x20 == 'd' && bytes.IndexByte([]byte("89abAB"), rest[3]) >= 0 &&
			bytes.HasPrefix(rest[min(6, len(rest)):], []byte(`\u`)):
			size = len(`\ud83d\ude00`)
		case bytes.HasPrefix(rest, []byte(`\u`)):
			size = len(`\u0000`)
		case rest[0] == '\\':
			size = len(`\n`)
		case rest[0] >= utf8.RuneSelf:
			_, size = utf8.DecodeRune(rest)
		}
		if at+size > limit {
			return at
		}
		at += size
	}
}

// HoldsKnown reports whether Known finds anything in a JSON value. It costs
// far less than Append.
func (r *JSON) HoldsKnown(src []byte) bool {
	if r.Known == nil {
		return false
	}
	holds := func(text []byte, cut bool) bool { return r.Known(text, cut) != nil }
	if holds(src, false) {
		return true
	}
	if bytes.IndexByte(src, '\\') < 0 && !bytes.Contains(src, []byte(cutMark)) {
		return false
	}
	for {
		start := bytes.IndexByte(src, '"')
		if start < 0 {
			return false
		}
		end := start + stringLength(src[start:])
		r.scratch, _ = jsontext.AppendUnquote(r.scratch[:0], src[start:end]) // it decodes as far as it can
		if holds(bytes.CutSuffix(r.scratch, []byte(cutMark))) {
			return true
		}
		src = src[end:]
	}
}
