package wire

import (
	"cmp"
	"encoding/json"
	"math"
)

// maxBytes is the most that a span can cover.
const maxBytes = math.MaxInt32

// A Parser turns bytes into messages. A zero limit is the highest there is.
type Parser struct {
	MaxBytes int
	MaxDepth int
	// Lenient passes over the inside of strings, which is most of the work on
	// a large message, and over what only a strict JSON-RPC peer would refuse.
	// It is for replies, whose reader is going to parse them anyway.
	Lenient bool
	// CheckStringsUpTo is the size up to which a lenient parser still checks strings.
	CheckStringsUpTo int
}

func (p Parser) limit() int { return min(cmp.Or(p.MaxBytes, maxBytes), maxBytes) }

// Trusted parses a message that this program built, or edited.
func Trusted(raw []byte) *Message { return Parser{Lenient: true}.Parse(raw) }

// Parse scans one message and keeps raw, which must not change afterwards. It
// always returns a message: a bad one has the kind Invalid.
func (p Parser) Parse(raw []byte) *Message { return p.parse(new(Message), raw) }

// parseCopy is Parse for bytes that are only lent.
func (p Parser) parseCopy(raw []byte) *Message {
	m, room := allocate(len(raw))
	return p.parse(m, append(room, raw...))
}

func (p Parser) parse(m *Message, raw []byte) *Message {
	raw = trim(raw)
	if len(raw) > p.limit() {
		var s skimmer
		s.write(raw)
		return p.tooLarge(&s)
	}
	m.raw = raw
	s := scanner{raw: raw, m: m, room: p.MaxDepth, lenient: p.Lenient && len(raw) > p.CheckStringsUpTo}
	if s.room == 0 {
		s.room = math.MaxInt
	}
	end := s.value(0, envelopeLevel)
	switch {
	case s.tooDeep:
		var skimmed skimmer
		skimmed.write(raw)
		return skimmed.message(Errorf(InvalidRequest,
			"the message is nested more than %d levels deep; raise wfmcp.limits.max_depth to pass it", p.MaxDepth))
	case end < 0:
		return invalid(raw, nil, Errorf(ParseError, "not valid JSON, at byte %d", s.failedAt))
	case end < len(raw):
		return invalid(raw, nil, Errorf(ParseError, "not valid JSON: more follows the message, at byte %d", end))
	case raw[0] == '[':
		if trim(raw[1:])[0] == ']' {
			return invalid(raw, nil, Errorf(InvalidRequest, "the batch is empty"))
		}
		m.Kind = Batch
		return m
	}
	m.Method = method(m.at(atMethod))
	if problem := p.classify(m, s.ambiguous); problem != "" {
		bad := invalid(raw, m.ID(), Errorf(InvalidRequest, "not a JSON-RPC message: %s", problem))
		bad.Method = m.Method
		return bad
	}
	return m
}

func trim(raw []byte) []byte {
	for len(raw) > 0 && isSpace(raw[0]) {
		raw = raw[1:]
	}
	for len(raw) > 0 && isSpace(raw[len(raw)-1]) {
		raw = raw[:len(raw)-1]
	}
	return raw
}

// method spares the commonest message an allocation.
func method(raw []byte) string {
	if view(raw) == `"tools/call"` {
		return "tools/call"
	}
	return String(raw)
}

// classify sets the kind of a scanned message, or says why it has none.
func (p Parser) classify(m *Message, ambiguous string) (problem string) {
	id, params := m.ID(), m.Params()
	answers := m.spans[atResult].present() || m.spans[atError].present()
	switch {
	case !IsObject(m.raw):
		return "it is not an object"
	case ambiguous != "":
		return "its member " + ambiguous + " is repeated, or written in another case"
	case view(m.at(atVersion)) != `"2.0"` && String(m.at(atVersion)) != "2.0":
		return `it lacks "jsonrpc":"2.0"`
	case !m.spans[atMethod].present() && answers:
		m.Kind = Response
	case !IsString(m.at(atMethod)):
		return "it has neither a method that is a string, nor a result or error"
	case answers:
		return "it has both a method and a result or error"
	case params != nil && !IsObject(params) && params[0] != '[' && !IsNull(params):
		return "its params are not an object"
	case id == nil, p.Lenient && IsNull(id):
		m.Kind = Notification
	case !IsString(id) && !IsNumber(id):
		return "its id is neither a string nor a number"
	default:
		m.Kind = Request
	}
	return ""
}

func invalid(raw, id []byte, err *Error) *Message {
	if !isID(id) {
		id = nil
	}
	return &Message{Kind: Invalid, Err: err, raw: raw, id: id}
}

// isID reports whether bytes that no scan has checked can be the id of a reply.
func isID(raw []byte) bool { return (IsString(raw) || IsNumber(raw)) && json.Valid(raw) }

// TooLarge returns the error for a message past the size limit.
func (p Parser) TooLarge() *Error {
	err := Errorf(InvalidRequest,
		"the message is larger than %d bytes; raise wfmcp.limits.max_message_size to pass it", p.limit())
	err.cause = ErrTooLarge
	return err
}

func (p Parser) tooLarge(s *skimmer) *Message { return s.message(p.TooLarge()) }
