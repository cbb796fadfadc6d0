package redact

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxKnownNames bounds the cache of member names.
	maxKnownNames = 4096
	// cutMark ends a string that was cut short.
	cutMark = "…"
)

// Known finds in a text the values that its owner knows to be secret. They may overlap.
// cut says that the text is only the start of a longer one. Its answer for a text must not change.
type Known func(text []byte, cut bool) []Match

// A JSON copies JSON onto one line and without its credentials. Its input may be
// only the start of a document, which no decoder takes: it keeps what precedes
// the break and closes what is open there, so its output is always valid. It is
// not safe for concurrent use.
type JSON struct {
	// MaxDepth is how many objects and arrays may be open. A deeper one ends the copy.
	MaxDepth int
	// Known may be nil.
	Known Known
	// Shortened says that the input has come from Shorten, so that a string which ends
	// in an ellipsis may end in the start of a credential.
	Shortened bool

	in, out []byte
	names   map[string]memberName
	scratch []byte // the last string that had escapes, decoded
}

// A memberName is a name with what it says of its value.
type memberName struct {
	text   string
	quoted []byte // as it is copied
	level  Level
	role   role
}

// Append appends the value in src, or null if not even its start is of use. It
// reports whether the value was whole.
func (r *JSON) Append(dst, src []byte) (out []byte, whole bool) {
	r.in, r.out = src, dst
	whole = r.value(0)
	if len(r.out) == len(dst) {
		r.out = append(r.out, "null"...)
	}
	out, r.in, r.out = r.out, nil, nil
	return out, whole
}

// AppendString appends text as a string, which ends in an ellipsis if it was cut short.
func (r *JSON) AppendString(dst, text []byte, cut bool) []byte {
	if !cut {
		return appendQuoted(dst, r.Text(string(text), false))
	}
	text = bytes.TrimRight(text, "\ufffd") // half a character would hide a secret's start
	return appendQuoted(dst, r.Text(string(text), true)+cutMark)
}

// Text is the package's Text, or for a text that was cut short its Partial, and
// removes the known values too.
func (r *JSON) Text(text string, cut bool) string {
	matches := scan(text, cut)
	if r.Known != nil {
		// Both search the text as it came. A known value such as "password" may be what marks another.
		matches = merge(append(matches, r.Known([]byte(text), cut)...))
	}
	return replace(text, matches)
}

func appendQuoted(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it replaces invalid UTF-8, and only reports that
	return dst
}

// peek skips white space and returns the next byte, or 0 at the end.
func (r *JSON) peek() byte {
	for ; len(r.in) > 0; r.in = r.in[1:] {
		if c := r.in[0]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (r *JSON) take(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.in = r.in[1:]
	return true
}

// value appends a valid value or nothing, and reports whether to go on.
func (r *JSON) value(depth int) bool {
	switch r.peek() {
	case '{':
		return r.container('{', '}', depth)
	case '[':
		return r.container('[', ']', depth)
	case '"':
		text, whole := r.string()
		cut := !whole
		if r.Shortened && whole {
			text, cut = bytes.CutSuffix(text, []byte(cutMark))
		}
		r.out = r.AppendString(r.out, text, cut)
		return whole
	}
	end := 0
	for end < len(r.in) && r.in[end] > ' ' && r.in[end] != ',' && r.in[end] != ']' && r.in[end] != '}' {
		end++
	}
	literal := r.in[:end]
	r.in = r.in[end:]
	// Inside a container, a number that ends with the input may have lost digits.
	if depth > 0 && len(r.in) == 0 || !isInteger(literal) && !json.Valid(literal) {
		return false
	}
	if r.Known != nil && r.Known(literal, false) != nil {
		r.out = appendQuoted(r.out, Mark)
	} else {
		r.out = append(r.out, literal...)
	}
	return true
}

// isInteger spares the commonest literal a full check.
func isInteger(literal []byte) bool {
	for _, c := range literal {
		if c < '0' || c > '9' {
			return false
		}
	}
	return len(literal) == 1 || len(literal) > 1 && literal[0] != '0'
}

// siblings is what the values so far in an object or array say of the others.
type siblings struct {
	// secret is true once the name of a pair has been seen to be that of a credential.
	secret bool
	// The value of a pair is at out[valueStart:valueEnd].
	valueStart, valueEnd int
	// previous is the last string of an array.
	previous string
}

func (r *JSON) container(open, end byte, depth int) bool {
	if depth >= r.MaxDepth {
		return false
	}
	r.in, r.out = r.in[1:], append(r.out, open)
	whole := r.take(end)
	var seen siblings
	for index := 0; !whole; index++ {
		before := len(r.out)
		if index > 0 {
			r.out = append(r.out, ',')
		}
		name, ok := memberName{}, true
		if open == '{' {
			name, ok = r.name()
		}
		start := len(r.out)
		ok = ok && r.value(depth+1)
		switch {
		case len(r.out) == start:
			r.out = r.out[:before]
		case open == '{':
			r.judgeMember(name, start, &seen)
		default:
			r.judgeElement(index, start, &seen)
		}
		if !ok || !r.take(',') {
			whole = ok && r.take(end)
			break
		}
	}
	if seen.valueEnd > 0 && seen.secret {
		rest := string(r.out[seen.valueEnd:])
		r.out = append(appendQuoted(r.out[:seen.valueStart], Mark), rest...)
	}
	r.out = append(r.out, end)
	return whole
}

// judgeMember replaces the value at out[start:] if its name makes it a credential.
func (r *JSON) judgeMember(name memberName, start int, seen *siblings) {
	first := r.out[start]
	if name.level == Public && name.role == noRole || first == 't' || first == 'f' || first == 'n' {
		return
	}
	text := ""
	if first != '{' && first != '[' {
		text = strings.Trim(string(r.out[start:]), `"`)
	}
	switch {
	case name.role == pairValue && seen.secret, hidesMember(name, text, first == '"'):
		r.out = appendQuoted(r.out[:start], Mark)
	case name.role == pairValue:
		seen.valueStart, seen.valueEnd = start, len(r.out)
	case name.role == pairName:
		seen.secret = seen.secret || namesSecret(text)
	}
}

func hidesMember(name memberName, value string, isString bool) bool {
	switch name.level {
	case Secret:
		return true
	case SecretUnlessNumber:
		return isString || value == ""
	case Ambiguous:
		return looksRandom(value) || isVariableName(name.text) && SecretVariable(name.text, value)
	}
	return false
}

// judgeElement treats the strings of an array as a command line, and the first two as a pair.
func (r *JSON) judgeElement(index, start int, seen *siblings) {
	previous := seen.previous
	seen.previous = ""
	if r.out[start] != '"' {
		return
	}
	decoded, _ := jsontext.AppendUnquote(nil, r.out[start:]) // it has just been quoted
	text := string(decoded)
	seen.previous = text
	if index == 1 && r.peek() != ',' && namesSecretInList(previous) {
		r.out = appendQuoted(r.out[:start], Mark)
	} else if strings.HasPrefix(previous, "-") || strings.Contains(text, "=") {
		r.out = appendQuoted(r.out[:start], Argument(previous, text))
	}
}

// name copies a member's name and its colon.
func (r *JSON) name() (memberName, bool) {
	if r.peek() != '"' {
		return memberName{}, false
	}
	text, whole := r.string()
	if !whole || !r.take(':') {
		return memberName{}, false
	}
	name, known := r.names[string(text)]
	if !known {
		if r.names == nil || len(r.names) == maxKnownNames {
			r.names = map[string]memberName{}
		}
		name.text, name.quoted = string(text), r.AppendString(nil, text, false)
		name.level, name.role = Classify(name.text), roleOf(name.text)
		if len(text) <= maxName {
			r.names[name.text] = name
		}
	}
	r.out = append(append(r.out, name.quoted...), ':')
	return name, true
}

// string reads and decodes the string at the front of the input, so that no
// escape can hide a secret. The text is valid until the next call.
func (r *JSON) string() (text []byte, whole bool) {
	in, end, escaped := r.in, 1, false
	for end < len(in) && in[end] != '"' {
		if in[end] != '\\' {
			end++
			continue
		}
		size := len(`\n`)
		if end+1 < len(in) && in[end+1] == 'u' {
			size = len(`\u0000`)
		}
		if end+size > len(in) {
			in = in[:end]
			break
		}
		end, escaped = end+size, true
	}
	text, r.in = in[1:end], nil
	whole = end < len(in)
	if whole {
		r.in = in[end+1:]
	}
	if escaped {
		quoted := in[:min(end+1, len(in))]
		if !whole {
			quoted = append(quoted[:end:end], '"')
		}
		r.scratch, _ = jsontext.AppendUnquote(r.scratch[:0], quoted) // it decodes as far as it can
		text = r.scratch
	}
	return text, whole
}
