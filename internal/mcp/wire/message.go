// Package wire reads, edits and writes JSON-RPC messages without decoding
// them. A message is scanned once; an edit changes the member that it names and
// keeps every other byte.
package wire

import (
	"bytes"
	"math"
	"slices"
	"strconv"
)

// A Kind says what a message is.
type Kind uint8

// The kinds of message.
const (
	Invalid Kind = iota
	Request
	Notification
	Response
	Batch
)

// A span is the place of a JSON value in a message. The zero span is absent.
type span struct{ start, end uint32 }

func (s span) present() bool { return s.end != 0 }

// The members whose places the scanner notes.
const (
	atVersion = iota
	atID
	atMethod
	atParams
	atResult
	atError
	atName // in params
	atURI
	atArguments
	atMeta    // in params or result
	atIsError // in result
	atResultType
	spanCount
)

// A Message is one JSON-RPC message. It never changes: edits return a new one,
// and nobody may write to the slices that its methods return.
type Message struct {
	Kind Kind
	// Method is set for a request or notification, and for an invalid message
	// that seems meant as one.
	Method string
	// Err says what is wrong with an invalid message.
	Err *Error

	raw []byte
	// id stands in for the id in raw, so that a large reply is not copied.
	id     []byte
	spans  [spanCount]span
	hasURI bool
	// oddParams says that a noted member of params is written in another case. One that
	// is repeated makes the message invalid.
	oddParams bool
	// otherParams says that params has a member whose place is not noted.
	otherParams bool
}

// allocate returns a blank message and room for size bytes, which for a short
// message are one allocation.
func allocate(size int) (*Message, []byte) {
	if size > shortSize {
		return new(Message), make([]byte, 0, size)
	}
	short := new(struct {
		Message
		room [shortSize]byte
	})
	return &short.Message, short.room[:0:size]
}

// shortSize makes a short message as large as a size class of the allocator.
const shortSize = 168

func (m *Message) at(member int) []byte {
	s := m.spans[member]
	if !s.present() {
		return nil
	}
	return m.raw[s.start:s.end:s.end]
}

// ID returns the id as it is written, or nil. An invalid message has one where
// it could still be found.
func (m *Message) ID() []byte {
	if m.id != nil {
		return m.id
	}
	return m.at(atID)
}

// Number returns the id of a reply to a request that was numbered from 1, or 0.
func (m *Message) Number() int64 { return Number(m.ID()) }

// Number returns the whole number that a raw id stands for, or 0. As the official
// TypeScript SDK does, it takes "1" and 1.0 for 1.
func Number(id []byte) int64 {
	text := view(id)
	if IsString(id) {
		text = text[1 : len(text)-1]
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return int64(f)
	}
	return 0
}

// RawError returns the member error of a response as it is written, or nil.
func (m *Message) RawError() []byte { return m.at(atError) }

// Params returns the raw params, or nil.
func (m *Message) Params() []byte { return m.at(atParams) }

// Result returns the raw result, or nil.
func (m *Message) Result() []byte { return m.at(atResult) }

// Meta returns the raw _meta of the params or the result, or nil.
func (m *Message) Meta() []byte { return m.at(atMeta) }

// Arguments returns the raw params.arguments, or nil.
func (m *Message) Arguments() []byte { return m.at(atArguments) }

// OtherParam returns the raw value of a member of params, or nil. It is for any member but
// name, uri, arguments and _meta, and does not search a request that has only those.
func (m *Message) OtherParam(name string) []byte {
	if !m.otherParams {
		return nil
	}
	return Get(m.Params(), name)
}

// CheckNames returns an error if another parser could find another name, uri or arguments in params.
func (m *Message) CheckNames() error {
	if !m.oddParams {
		return nil
	}
	return Unambiguous(m.Params(), "name", "uri", "arguments")
}

// Name returns params.name, or "" where that is no string.
func (m *Message) Name() string { return String(m.at(atName)) }

// URI returns params.uri, or "" where that is no string.
func (m *Message) URI() string { return String(m.at(atURI)) }

// IsError reports whether the result is that of a tool that failed.
func (m *Message) IsError() bool { return IsTrue(m.at(atIsError)) }

// ResultType returns result.resultType, or "" where that is no string.
func (m *Message) ResultType() string { return String(m.at(atResultType)) }

// HasResultType reports whether the result has that member, with any value.
func (m *Message) HasResultType() bool { return m.spans[atResultType].present() }

// MentionsURI reports whether any object in the message has a member named uri.
func (m *Message) MentionsURI() bool { return m.hasURI }

// Failure returns the error of a response that has one, or nil.
func (m *Message) Failure() *Error {
	raw := m.at(atError)
	if raw == nil || IsNull(raw) {
		return nil
	}
	code, _ := strconv.Atoi(view(Get(raw, "code")))
	return &Error{Code: code, Message: String(Get(raw, "message")), Data: Get(raw, "data")}
}

// Get returns the raw value at a path of member names, or nil.
func (m *Message) Get(path ...string) []byte {
	switch {
	case len(path) == 0:
		return m.Bytes()
	case path[0] == "id":
		return Get(m.ID(), path[1:]...)
	}
	return Get(m.raw, path...)
}

// Parts returns slices that make up the message when joined. Some may be empty.
func (m *Message) Parts() [3][]byte {
	s := m.spans[atID]
	if m.id == nil || !s.present() {
		return [3][]byte{m.raw}
	}
	return [3][]byte{m.raw[:s.start], m.id, m.raw[s.end:]}
}

// Len returns the size of the message in bytes.
func (m *Message) Len() int {
	parts := m.Parts()
	return len(parts[0]) + len(parts[1]) + len(parts[2])
}

// Bytes returns the message in one piece, which may take a copy.
func (m *Message) Bytes() []byte {
	parts := m.Parts()
	if parts[1] == nil {
		return m.raw
	}
	return slices.Concat(parts[:]...)
}

// Line returns Parts with no line break in them, for framings that end a
// message with one. In JSON a line break can only be white space.
func (m *Message) Line() [3][]byte {
	parts := m.Parts()
	for i, part := range parts {
		for _, lineBreak := range []byte("\n\r") {
			if bytes.IndexByte(part, lineBreak) >= 0 {
				part = bytes.ReplaceAll(part, []byte{lineBreak}, []byte(" "))
			}
		}
		parts[i] = part
	}
	return parts
}

// Elements returns the messages of a batch, up to a limit.
func (p Parser) Elements(batch *Message, limit int) []*Message {
	var messages []*Message
	for element := range Elements(batch.raw) {
		m := p.Parse(element)
		if m.Kind == Batch {
			m = invalid(element, nil, Errorf(InvalidRequest, "a batch cannot hold a batch"))
		}
		messages = append(messages, m)
		if len(messages) == limit {
			break
		}
	}
	return messages
}
