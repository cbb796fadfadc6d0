package redact

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
)

const (
	// maxUserinfo is how far into a URL its "@" is looked for.
	maxUserinfo = 2048
	// lookAhead is how much of a value is read to decide whether it is a credential.
	lookAhead = 256
)

// A scanner passes over a text once, word by word. Its methods that take an
// index return the end of what they hid, or no more than that index.
type scanner struct {
	text    string
	partial bool
	matches []Match
	pair    pair
	// noWebTokenBefore keeps a long word from being measured once for each of its parts.
	noWebTokenBefore int
}

func scan(text string, partial bool) []Match {
	return asShown(text, func(shown string) []Match {
		sc := scanner{text: shown, partial: partial}
		for i := 0; i < len(shown); {
			i = max(i+1, sc.step(i))
		}
		return merge(sc.matches)
	})
}

func (sc *scanner) step(i int) int {
	s := sc.text
	switch c := s[i]; {
	case isNameByte(c):
		return sc.word(i)
	case c == ':':
		return sc.userinfo(i)
	case c == '@' && strings.HasPrefix(s[i:], "@tcp("):
		sc.dataSourceName(i)
	case c == '{' || c == '}':
		sc.pair = pair{}
	case c == '\\' && i+1 < len(s) && strings.IndexByte("nrt", s[i+1]) >= 0:
		return i + 2 // the letter of an escape is no part of the next word
	case c == '\\' && i+6 <= len(s) && s[i+1] == 'u' && all(s[i+2:i+6], isHex):
		return i + 6
	case c == '%' && i+3 <= len(s) && isDigit(s[i+1]) && isHex(s[i+2]):
		return i + 3
	}
	return i
}

func (sc *scanner) word(start int) int {
	s, end := sc.text, start
	for ; end < len(s) && isNameByte(s[end]); end++ {
		if end > start && isAlnum(s[end-1]) {
			continue
		}
		if hidden := sc.knownFormat(end); hidden > end {
			return hidden
		}
	}
	if end == len(s) {
		return end
	}
	if hidden := sc.afterScheme(s[start:end], end); hidden > end {
		return hidden
	}
	return max(end, sc.afterName(start, end))
}

func (sc *scanner) hide(start, end int, kind string) int {
	if end > start && sc.text[start:end] != Mark {
		sc.matches = append(sc.matches, Match{Start: start, End: end, Kind: kind})
	}
	return end
}

// near returns a scanner that sees only a little beyond i. A value that may not
// be hidden is measured with it, since the scan goes over that value again.
func (sc *scanner) near(i int) *scanner {
	return &scanner{text: sc.text[:min(i+lookAhead, len(sc.text))]}
}

// cutAt reports whether the text was cut short at i.
func (sc *scanner) cutAt(i int) bool { return sc.partial && i == len(sc.text) }

// at returns the byte at i, or 0 outside the text.
func (sc *scanner) at(i int) byte {
	if i < 0 || i >= len(sc.text) {
		return 0
	}
	return sc.text[i]
}

// afterScheme hides what follows "Bearer" or "Basic", unless that is prose or a challenge.
func (sc *scanner) afterScheme(word string, i int) int {
	isBearer := len(word) == len("bearer") && strings.EqualFold(word, "bearer")
	if !isBearer && word != "Basic" {
		return i
	}
	start := skip(sc.text, i, isBlank)
	if strings.HasPrefix(sc.text[i:], "%20") {
		start = i + len("%20")
	}
	if start == i {
		return i
	}
	end := skip(sc.near(start).text, start, isTokenByte)
	token := strings.TrimRight(sc.text[start:end], ".:!")
	if !isBearer {
		pair, err := base64.StdEncoding.DecodeString(token)
		if !sc.cutAt(end) && (err != nil || len(token) < 8 || !slices.Contains(pair, ':')) {
			return i
		}
		return sc.hideToken(start, "basic credentials")
	}
	isProse := len(token) < 6 || followsBearerInProse(token) || word == "bearer" && len(token) < 16 && all(token, isLower)
	name, _, assigns := strings.Cut(token, "=")
	isChallenge := assigns && slices.Contains([]string{"realm", "error", "error_description", "scope", "resource_metadata"}, name)
	if isChallenge || isProse && !sc.cutAt(end) {
		return i
	}
	return sc.hideToken(start, "bearer token")
}

func followsBearerInProse(word string) bool {
	switch strings.ToLower(word) {
	case "tokens", "authentication", "authorization", "scheme", "header", "prefix", "credential", "credentials", "challenge", "access":
		return true
	}
	return false
}

func (sc *scanner) hideToken(start int, kind string) int {
	token := strings.TrimRight(sc.text[start:skip(sc.text, start, isTokenByte)], ".:!")
	return sc.hide(start, start+len(token), kind)
}

// userinfo hides the password of a URL whose scheme ends at colon, or a key that stands for its user.
func (sc *scanner) userinfo(colon int) int {
	s := sc.text
	var start int
	switch {
	case strings.HasPrefix(s[colon:], "://"):
		start = colon + len("://")
	case strings.HasPrefix(s[colon:], `:\/\/`):
		start = colon + len(`:\/\/`)
	default:
		return colon
	}
	separator, at, end := -1, -1, start
	for ; end < min(len(s), start+maxUserinfo) && s[end] > ' ' && s[end] != '"' && s[end] != '\\'; end++ {
		c := s[end]
		// People leave these unescaped in passwords, so only a host before one ends the search.
		endsHost := (c == '/' || c == '?' || c == '#') && (at >= 0 || separator < 0 || isPort(s[separator+1:end]))
		if endsHost || strings.HasPrefix(s[end:], "://") {
			break
		}
		if c == '@' {
			at = end
		} else if c == ':' && separator < 0 && at < 0 && s[start] != '[' {
			separator = end
		}
	}
	switch {
	case separator >= 0 && at > separator && !isReference(s[separator+1:at]):
		if looksRandom(s[start:separator]) { // as in KEY:x-oauth-basic@
			sc.hide(start, separator, "URL password")
		}
		sc.hide(separator+1, at, "URL password")
	case separator >= 0 && at < 0 && sc.cutAt(end):
		sc.hide(separator+1, end, "URL password")
	case separator < 0 && at >= 0 && looksRandom(s[start:at]):
		sc.hide(start, at, "URL password")
	}
	return start // the user may be a key of a known format
}

func isPort(s string) bool { return len(s) <= 64 && (len(s) <= 5 && all(s, isDigit) || isReference(s)) }

// dataSourceName hides the password in user:password@tcp(host), as MySQL's drivers write it.
func (sc *scanner) dataSourceName(at int) {
	start := at
	for start > max(at-maxName, 0) && sc.text[start-1] > ' ' && !isQuote(sc.text[start-1]) && sc.text[start-1] != '\\' {
		start--
	}
	if colon := strings.IndexByte(sc.text[start:at], ':'); colon >= 0 {
		sc.hide(start+colon+1, at, "URL password")
	}
}

// merge orders matches, and joins those that overlap.
func merge(matches []Match) []Match {
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(a.Start, b.Start) })
	merged := matches[:0]
	for _, m := range matches {
		if n := len(merged); n > 0 && m.Start < merged[n-1].End {
			merged[n-1].End = max(merged[n-1].End, m.End)
		} else {
			merged = append(merged, m)
		}
	}
	return merged
}
