package redact

import (
	"encoding/binary"
	"strings"
)

// minBearerToken keeps FindKeys from taking the word after "Bearer" in prose for a token.
const minBearerToken = 16

// A startSet holds hashes of three bytes, as bits.
type startSet [1 << 15 / 64]uint64

func hashOfStart(threeBytes uint32) uint32 { return threeBytes << 8 * 0x9e3779b1 >> 17 }

// keyStarts has the first three bytes of all that FindKeys looks for. It is never changed.
var keyStarts = func() (set startSet) {
	starts := []string{"eyJ", "BEGIN", "Bearer", "bearer", "BEARER", "Basic", "://", `:\/`}
	for _, f := range formats {
		starts = append(starts, f.prefixes...)
	}
	for _, start := range starts {
		hash := hashOfStart(binary.LittleEndian.Uint32([]byte(start + " ")))
		set[hash/64] |= 1 << (hash % 64)
	}
	return set
}()

// FindKeys is Find for only the credentials that have a format of their own: issuers'
// keys, web tokens, private keys, and those of a URL or an Authorization header. It
// leaves alone a value that only has a secret's name, as source code is full of those,
// and is many times as fast.
func FindKeys(s string) []Match { return asShown(s, findKeys) }

func findKeys(s string) []Match {
	sc := scanner{text: s}
	for i := nextKeyStart(s, 0); i < len(s); {
		i = nextKeyStart(s, max(i+1, sc.key(i)))
	}
	return merge(sc.matches)
}

// nextKeyStart returns the first index from i on where a key may start, or len(s).
func nextKeyStart(s string, i int) int {
	for rest := s[min(i, len(s)):]; len(rest) >= 4; rest = rest[1:] {
		hash := hashOfStart(uint32(rest[0]) | uint32(rest[1])<<8 | uint32(rest[2])<<16 | uint32(rest[3])<<24)
		if keyStarts[hash/64]&(1<<(hash%64)) != 0 {
			return len(s) - len(rest)
		}
	}
	return len(s)
}

// key hides a credential that starts at i.
func (sc *scanner) key(i int) int {
	s := sc.text
	if s[i] == ':' {
		return sc.userinfo(i)
	}
	if !isLetter(s[i]) || !startsWord(s, i) {
		return i
	}
	if end := sc.knownFormat(i); end > i {
		return end
	}
	near := sc.near(i).text
	end := skip(near, i, isLetter)
	word, token := s[i:end], skip(near, end, isBlank)
	if word != "Basic" && skip(near, token, isTokenByte)-token < minBearerToken {
		return i
	}
	if hidden := sc.afterScheme(word, end); hidden > end {
		return hidden
	}
	return i
}

// startsWord reports whether no letter or digit comes before i, other than as the end of an escape.
func startsWord(s string, i int) bool {
	switch {
	case i == 0 || !isAlnum(s[i-1]):
		return true
	case i >= 2 && s[i-2] == '\\':
		return strings.IndexByte("nrt", s[i-1]) >= 0
	case i >= 3 && s[i-3] == '%':
		return all(s[i-2:i], isHex)
	}
	return i >= 6 && s[i-6:i-4] == `\u` && all(s[i-4:i], isHex)
}
