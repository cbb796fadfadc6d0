package wire

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
)

// A level says which members of an object are worth noting.
type level uint8

const (
	otherLevel level = iota
	envelopeLevel
	paramsLevel
	resultLevel
)

// A scanner checks JSON and notes where the members that routing needs are.
// Its methods take the index of a value and return the index after it, or -1.
type scanner struct {
	raw     []byte
	m       *Message
	room    int // levels of nesting left
	lenient bool

	failedAt int
	tooDeep  bool
	// ambiguous names a noted member that two parsers could read differently:
	// what the broker routes on must be what the upstream acts on.
	ambiguous string
	seen      uint
}

func (s *scanner) fail(i int) int {
	s.failedAt = i
	return -1
}

func (s *scanner) space(i int) int {
	for i < len(s.raw) && isSpace(s.raw[i]) {
		i++
	}
	return i
}

func (s *scanner) is(i int, c byte) bool { return i < len(s.raw) && s.raw[i] == c }

func (s *scanner) value(i int, at level) int {
	if i >= len(s.raw) {
		return s.fail(i)
	}
	switch s.raw[i] {
	case '"':
		return s.text(i)
	case '{':
		return s.container(i, '}', at)
	case '[':
		return s.container(i, ']', otherLevel)
	case 't':
		return s.literal(i, "true")
	case 'f':
		return s.literal(i, "false")
	case 'n':
		return s.literal(i, "null")
	}
	return s.number(i)
}

func (s *scanner) container(i int, closer byte, at level) int {
	if s.room == 0 {
		s.tooDeep = true
		return s.fail(i)
	}
	i = s.space(i + 1)
	if s.is(i, closer) {
		return i + 1
	}
	s.room--
	for {
		if closer == '}' {
			i = s.member(i, at)
		} else {
			i = s.value(i, otherLevel)
		}
		if i < 0 {
			return i
		}
		i = s.space(i)
		switch {
		case s.is(i, ','):
			i = s.space(i + 1)
		case s.is(i, closer):
			s.room++
			return i + 1
		default:
			return s.fail(i)
		}
	}
}

func (s *scanner) member(i int, at level) int {
	if !s.is(i, '"') {
		return s.fail(i)
	}
	end := s.text(i)
	if end < 0 {
		return end
	}
	key := s.raw[i:end]
	if view(key) == `"uri"` {
		s.m.hasURI = true
	}
	i = s.space(end)
	if !s.is(i, ':') {
		return s.fail(i)
	}
	i = s.space(i + 1)
	if at == otherLevel {
		return s.value(i, otherLevel)
	}
	noted, inner := s.note(key, at), otherLevel
	switch {
	case noted == atParams:
		inner = paramsLevel
	case noted == atResult:
		inner = resultLevel
	case noted < 0 && at == paramsLevel:
		s.m.otherParams = true
	}
	end = s.value(i, inner)
	if noted >= 0 && end > 0 {
		s.m.spans[noted] = span{uint32(i), uint32(end)}
	}
	return end
}

var memberNames = [spanCount]string{
	"jsonrpc", "id", "method", "params", "result", "error", "name", "uri", "arguments", "_meta", "isError", "resultType",
}

// memberOf finds the members of every call without a search.
func memberOf(name string) int {
	switch name {
	case "jsonrpc":
		return atVersion
	case "id":
		return atID
	case "method":
		return atMethod
	case "params":
		return atParams
	case "result":
		return atResult
	case "name":
		return atName
	case "arguments":
		return atArguments
	case "_meta":
		return atMeta
	case "resultType":
		return atResultType
	}
	return -1
}

// note returns which noted member a key names, or -1.
func (s *scanner) note(key []byte, at level) int {
	from, to := atVersion, atName
	switch at {
	case paramsLevel:
		from, to = atName, atMeta+1
	case resultLevel:
		from, to = atMeta, spanCount
	}
	name := view(key[1 : len(key)-1])
	member, exact := memberOf(name), true
	if member < 0 && name != "content" { // which every tool's result has
		name = unquote(key)
		member = slices.IndexFunc(memberNames[:], func(known string) bool { return strings.EqualFold(name, known) })
		exact = member >= 0 && name == memberNames[member]
	}
	if member < from || member >= to {
		return -1
	}
	if at != resultLevel && (s.seen&(1<<member) != 0 || !exact && at == envelopeLevel) {
		s.ambiguous = memberNames[member]
	}
	if at == paramsLevel && !exact {
		s.m.oddParams = true
	}
	s.seen |= 1 << member
	if !exact {
		return -1
	}
	return member
}

func (s *scanner) text(i int) int {
	if s.lenient {
		return s.skipText(i)
	}
	raw := s.raw
	for i++; ; {
		i = plainText(raw, i)
		if i >= len(raw) || raw[i] < ' ' {
			return s.fail(i)
		}
		if raw[i] == '"' {
			return i + 1
		}
		n := escapeLength(raw[i:])
		if n == 0 {
			return s.fail(i)
		}
		i += n
	}
}

// plainText returns the index of the next quote, backslash or control
// character, looking at eight bytes at a time.
func plainText(raw []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(raw); i += 8 {
		word := binary.LittleEndian.Uint64(raw[i:])
		found := ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')
		found &= ^word & highs
		if found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(raw) && raw[i] != '"' && raw[i] != '\\' && raw[i] >= ' ' {
		i++
	}
	return i
}

// escapeLength returns the length of the escape that raw starts with, or 0.
func escapeLength(raw []byte) int {
	if len(raw) < 2 {
		return 0
	}
	switch raw[1] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return 2
	case 'u':
		if len(raw) >= 6 && isHex(raw[2]) && isHex(raw[3]) && isHex(raw[4]) && isHex(raw[5]) {
			return 6
		}
	}
	return 0
}

// skipText finds the end of a string: the first quote after an even number of
// backslashes.
func (s *scanner) skipText(i int) int {
	raw := s.raw
	for {
		n := bytes.IndexByte(raw[i+1:], '"')
		if n < 0 {
			return s.fail(len(raw))
		}
		i += 1 + n
		before := i - 1
		for raw[before] == '\\' {
			before--
		}
		if (i-before)%2 == 1 {
			return i + 1
		}
	}
}

func (s *scanner) literal(i int, word string) int {
	if !strings.HasPrefix(view(s.raw[i:]), word) {
		return s.fail(i)
	}
	return i + len(word)
}

func (s *scanner) number(i int) int {
	if s.is(i, '-') {
		i++
	}
	if s.is(i, '0') {
		i++
	} else {
		i = s.digits(i)
	}
	if i > 0 && s.is(i, '.') {
		i = s.digits(i + 1)
	}
	if i > 0 && (s.is(i, 'e') || s.is(i, 'E')) {
		i++
		if s.is(i, '+') || s.is(i, '-') {
			i++
		}
		i = s.digits(i)
	}
	return i
}

func (s *scanner) digits(i int) int {
	start := i
	for i < len(s.raw) && isDigit(s.raw[i]) {
		i++
	}
	if i == start {
		return s.fail(i)
	}
	return i
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isHex(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }
