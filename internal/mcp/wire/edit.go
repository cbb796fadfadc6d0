package wire

import (
	"bytes"
	"math"
	"strconv"
)

// WithID returns a request or response under another id, given as raw JSON.
func (m *Message) WithID(id []byte) *Message {
	if !m.spans[atID].present() {
		return m.With(id, "id")
	}
	next := *m
	next.id = id
	return &next
}

// WithNumber is WithID for a whole number.
func (m *Message) WithNumber(id int64) *Message {
	if !m.spans[atID].present() {
		return m.With(strconv.AppendInt(nil, id, 10), "id")
	}
	next := &struct {
		Message
		digits [len("-9223372036854775808")]byte
	}{Message: *m}
	next.id = strconv.AppendInt(next.digits[:0], id, 10)
	return &next.Message
}

// WithName replaces params.name, which must be there, by a raw JSON string.
func (m *Message) WithName(name []byte) *Message { return m.splice(m.spans[atName], name) }

// splice returns the message with other bytes in a place. It spares a second scan by
// moving the spans that follow.
func (m *Message) splice(place span, parts ...[]byte) *Message {
	growth := int(place.start) - int(place.end)
	for _, part := range parts {
		growth += len(part)
	}
	next, room := allocate(len(m.raw) + growth)
	*next = *m
	room = append(room, m.raw[:place.start]...)
	for _, part := range parts {
		room = append(room, part...)
	}
	room = append(room, m.raw[place.end:]...)
	next.raw = room
	next.shift(place.start, growth)
	return next
}

// shift moves what lies after a place where the message has grown or shrunk.
func (m *Message) shift(place uint32, by int) {
	for i := range m.spans {
		s := &m.spans[i]
		if s.start > place {
			s.start += uint32(by)
		}
		if s.end > place {
			s.end += uint32(by)
		}
	}
}

// With returns the message with a raw value set at a path.
func (m *Message) With(value []byte, path ...string) *Message {
	return Trusted(Set(m.Bytes(), value, path...))
}

// Extended returns a reply whose result, an object, also has the members of
// another, which must have some and all new to it. It copies the message once.
func (m *Message) Extended(object []byte) *Message {
	brace := m.spans[atResult].end - 1
	separator := []byte(",")
	if trim(m.Result()[1:])[0] == '}' {
		separator = nil
	}
	next := m.splice(span{brace, brace}, separator, object[1:len(object)-1])
	added := scanner{raw: next.raw, m: next, room: math.MaxInt, lenient: true}
	added.container(int(brace)+len(separator)-1, '}', resultLevel)
	return next
}

// WithoutMeta returns the message less the member that Meta returns, which must be there.
func (m *Message) WithoutMeta() *Message {
	member := m.spans[atMeta]
	keyEnd := bytes.LastIndexByte(m.raw[:member.start], '"')
	member.start = uint32(bytes.LastIndexByte(m.raw[:keyEnd], '"'))
	// One comma goes with it.
	before, after := trim(m.raw[:member.start]), trim(m.raw[member.end:])
	if before[len(before)-1] == ',' {
		member.start = uint32(len(before) - 1)
	} else if after[0] == ',' {
		member.end = uint32(len(m.raw) - len(after) + 1)
	}
	next := m.splice(member)
	next.spans[atMeta] = span{}
	return next
}

// Without returns the message less the member at a path.
func (m *Message) Without(path ...string) *Message {
	if m.Get(path...) == nil {
		return m
	}
	return Trusted(Delete(m.Bytes(), path...))
}
