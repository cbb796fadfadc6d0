package events

import (
	"bytes"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

const (
	// lineOverhead is about what JSON adds to an event's packed size.
	lineOverhead = 128
	// maxSubjects bounds the cache of rendered subjects.
	maxSubjects = 1024
)

// MaxDepth is how deep a recorded value goes. Common parsers take 128 levels.
const MaxDepth = 100

// renderer turns packed events into JSON Lines. It writes the JSON itself
// because an encoder would cost several times the rest of an event's handling.
// It lasts for one batch, since the secrets may change between two.
type renderer struct {
	json   redact.JSON
	out    []byte
	second int64  // the last one seen,
	stamp  []byte // and a line's start up to its fraction
	// subjects maps packed subjects to rendered ones.
	subjects map[string]string
}

func newRenderer(secrets *matcher) *renderer {
	return &renderer{json: redact.JSON{MaxDepth: MaxDepth, Known: secrets.matches}, subjects: map[string]string{}}
}

func (r *renderer) batch(chunks []*chunk) Batch {
	var batch Batch
	size := 0
	for _, c := range chunks {
		batch.Count += c.count
		size += len(c.data)
	}
	r.out = make([]byte, 0, size+batch.Count*lineOverhead)
	var rec record
	for _, c := range chunks {
		for rest := c.data; len(rest) > 0; {
			rec, rest = unpack(rest)
			r.line(&rec)
		}
	}
	batch.Lines = r.out
	return batch
}

func (r *renderer) line(e *record) {
	r.time(e.micros)
	if known, ok := r.subjects[string(e.subject)]; ok {
		r.out = append(r.out, known...)
	} else {
		start := len(r.out)
		r.subject(e)
		if len(r.subjects) < maxSubjects {
			r.subjects[string(e.subject)] = string(r.out[start:])
		}
	}
	if e.call.size > 0 {
		r.out = appendString(append(r.out, `,"call_id":`...), e.call.data)
	}
	r.out = append(r.out, `,"payload":`...)
	r.payload(e)
	r.out = append(r.out, "}\n"...)
}

// subject appends the members that most events repeat from an earlier one.
func (r *renderer) subject(e *record) {
	r.out = appendString(append(r.out, `,"kind":`...), e.kind.data)
	if e.connection.size > 0 {
		r.out = appendString(append(r.out, `,"connection_id":`...), e.connection.data)
	}
	if e.capability.size > 0 {
		// The local name can be a URI with a key in it. The connection's id is
		// spared, as it would give away a password that happens to equal it.
		name := e.capability.data
		local := bytes.TrimPrefix(name, e.connection.data)
		if clean := r.json.Text(string(local), e.capability.cut()); clean != string(local) {
			name = append(bytes.Clone(name[:len(name)-len(local)]), clean...)
		}
		r.out = appendString(append(r.out, `,"capability_id":`...), name)
	}
	if e.principal.size > 0 {
		r.out = appendString(append(r.out, `,"principal":`...), e.principal.data)
	}
}

func (r *renderer) time(micros int64) {
	const lastMicro = 253402300800e6 - 1 // of the year 9999, where RFC 3339 ends
	micros = min(max(micros, 0), lastMicro)
	if second := micros / 1e6; second != r.second || r.stamp == nil {
		r.second = second
		r.stamp = time.Unix(second, 0).UTC().AppendFormat(append(r.stamp[:0], `{"time":"`...), "2006-01-02T15:04:05")
	}
	r.out = append(appendFraction(append(r.out, r.stamp...), micros%1e6, 1e6), `Z"`...)
}

func (r *renderer) payload(e *record) {
	start := len(r.out)
	whole := e.payload.size == 0 || r.copy(e.payload.data)
	if len(r.out) > start && r.out[start] == '{' {
		r.out = r.out[:len(r.out)-1] // reopened for the typed fields
	} else {
		r.out, whole = append(r.out[:start], '{'), e.payload.size == 0
	}
	if !whole {
		r.member(`"truncated":true`)
	}
	r.text(`"method":`, e.method)
	r.raw(`"input":`, `"input_truncated_from":`, field{e.input.data, max(e.input.size, e.inputBytes)})
	r.text(`"outcome":`, e.outcome)
	r.raw(`"meta":`, `"meta_truncated_from":`, e.meta)
	r.text(`"error":`, e.err)
	if e.duration > 0 {
		r.member(`"duration_ms":`)
		r.out = appendFraction(strconv.AppendInt(r.out, e.duration.Milliseconds(), 10), e.duration.Microseconds()%1e3, 1e3)
	}
	r.out = append(r.out, '}')
}

// copy appends a JSON value, and reports whether it was whole.
func (r *renderer) copy(value []byte) (whole bool) {
	r.out, whole = r.json.Append(r.out, value)
	return whole
}

func (r *renderer) member(start string) {
	if r.out[len(r.out)-1] != '{' {
		r.out = append(r.out, ',')
	}
	r.out = append(r.out, start...)
}

func (r *renderer) text(name string, f field) {
	if f.size > 0 {
		r.member(name)
		r.out = r.json.AppendString(r.out, f.data, f.cut())
	}
}

func (r *renderer) raw(name, sizeName string, f field) {
	if f.size == 0 {
		return
	}
	r.member(name)
	r.json.Shortened = f.cut()
	whole := r.copy(f.data)
	r.json.Shortened = false
	if !whole || f.cut() {
		r.member(sizeName)
		r.out = strconv.AppendInt(r.out, int64(f.size), 10)
	}
}

// appendFraction appends n/unit as a decimal point and digits, unit being a
// power of ten.
func appendFraction(out []byte, n, unit int64) []byte {
	point := len(out)
	out = strconv.AppendInt(out, unit+n, 10)
	out[point] = '.'
	return out
}

func appendString(out, text []byte) []byte {
	out, _ = jsontext.AppendQuote(out, text) // it replaces invalid UTF-8, and only reports that
	return out
}
