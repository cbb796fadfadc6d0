package interceptor

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

const (
	maxPointerBytes = 1 << 10
	// maxMessageBytes bounds a message that an interceptor has made larger.
	maxMessageBytes = 64 << 20
)

// appendSteps appends those of a JSON pointer (RFC 6901), of which there must be one at least.
func appendSteps(steps []string, pointer string) ([]string, error) {
	if len(pointer) > maxPointerBytes || pointer == "" || !jsontext.Pointer(pointer).IsValid() {
		return nil, fmt.Errorf("%w: %.100q is no JSON pointer such as /params/arguments/path", ErrInvalid, pointer)
	}
	hasEscapes := strings.IndexByte(pointer, '~') >= 0
	for rest, more := pointer[1:], true; more; {
		var step string
		step, rest, more = strings.Cut(rest, "/")
		if hasEscapes {
			step = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func (c *Call) message(h Handle) (*wire.Message, error) {
	switch {
	case h == RequestHandle:
		return c.Request, nil
	case h == ResponseHandle && c.Response != nil:
		return c.Response, nil
	}
	return nil, fmt.Errorf("%w: there is no message %d in this phase", ErrInvalid, h)
}

// body returns the params, result or error of a message, or nil.
func body(m *wire.Message, name string) []byte {
	switch {
	case name == "params":
		return m.Params()
	case name == "result":
		return m.Result()
	case name == "error" && m.Failure() != nil:
		return m.Get("error")
	}
	return nil
}

// Get returns the JSON at a pointer into a message. Nobody may write to it.
func (c *Call) Get(h Handle, pointer string) ([]byte, error) {
	m, err := c.message(h)
	if err != nil {
		return nil, err
	}
	var room [4]string
	steps, err := appendSteps(room[:0], pointer)
	if err != nil {
		return nil, err
	}
	value := body(m, steps[0])
	for _, step := range steps[1:] {
		value, err = child(value, step)
		if err != nil {
			return nil, err
		}
	}
	if value == nil {
		return nil, ErrNotFound
	}
	return value, nil
}

// Text is Get for a string, which it decodes.
func (c *Call) Text(h Handle, pointer string) (string, error) {
	value, err := c.Get(h, pointer)
	if err == nil && !wire.IsString(value) {
		err = fmt.Errorf("%w: the value at %s is no string", ErrInvalid, pointer)
	}
	return wire.String(value), err
}

// child returns a member or an element, or nil. It refuses a member for which the
// server's parser could find another value than the interceptor is shown.
func child(parent []byte, step string) (found []byte, _ error) {
	for name, value := range wire.Members(parent) {
		if !strings.EqualFold(name, step) {
			continue
		}
		if name != step || found != nil {
			return nil, fmt.Errorf("%w: the member %.100q is repeated, or written in another case", ErrInvalid, step)
		}
		found = value
	}
	if wire.IsObject(parent) {
		return found, nil
	}
	index := 0
	for element := range wire.Elements(parent) {
		if strconv.Itoa(index) == step {
			return element, nil
		}
		index++
	}
	return nil, nil
}

// checkValue returns a copy of JSON from an interceptor, on one line.
func checkValue(text []byte) ([]byte, error) {
	value := jsontext.Value(bytes.Clone(text))
	if !value.IsValid() || value.Compact() != nil {
		return nil, fmt.Errorf("%w: the value is not JSON, or repeats a member", ErrInvalid)
	}
	return value, nil
}

// Set puts JSON at a pointer into the message of the phase, making objects on the
// way. The step "-" appends to an array. An empty value removes what is there.
func (c *Call) Set(h Handle, pointer string, text []byte) (err error) {
	var value []byte
	if len(text) > 0 {
		value, err = checkValue(text)
		if err != nil {
			return err
		}
	}
	return c.put(h, pointer, value)
}

// put is Set for a value that is known to be JSON, or nil.
func (c *Call) put(h Handle, pointer string, value []byte) error {
	m, err := c.message(h)
	if err != nil {
		return err
	}
	steps, err := appendSteps(nil, pointer)
	if err != nil {
		return err
	}
	top := steps[0]
	old := body(m, top)
	if (h == ResponseHandle) != (c.Phase == Response) || old == nil {
		return fmt.Errorf("%w: only a request's /params can be changed, and later its response's /result or /error", ErrInvalid)
	}
	edited, err := replace(old, steps[1:], value)
	switch {
	case err != nil:
		return err
	case bytes.Equal(edited, old):
		return nil
	case !wire.IsObject(edited):
		return fmt.Errorf("%w: /%s must stay an object", ErrInvalid, top)
	case len(edited) > max(len(old), maxMessageBytes):
		return fmt.Errorf("%w: a message may grow to %d MiB at most", ErrLimit, maxMessageBytes>>20)
	}
	if top == "result" && m.Failure() == nil {
		m = wire.NewResult(m.ID(), edited) // spares a scan of the old one, which may be large
	} else {
		m = m.With(edited, top)
	}
	if m.Kind == wire.Invalid {
		return fmt.Errorf("%w: %s", ErrInvalid, m.Err.Message)
	}
	if h == RequestHandle {
		c.Request = m
	} else {
		c.Response = m
	}
	return nil
}

// replace returns parent with a value at a path. A nil value removes what is there.
func replace(parent []byte, steps []string, value []byte) ([]byte, error) {
	if len(steps) == 0 {
		return value, nil
	}
	step := steps[0]
	old, err := child(parent, step)
	if err != nil || old == nil && value == nil {
		return parent, err
	}
	value, err = replace(old, steps[1:], value)
	if err != nil {
		return nil, err
	}
	switch {
	case parent == nil:
		return wire.Object(step, value), nil
	case wire.IsObject(parent):
		return withMember(parent, step, value), nil
	case parent[0] == '[' && old == nil && step == "-":
		return wire.Array(append(slices.Collect(wire.Elements(parent)), value)), nil
	case old == nil:
		return nil, fmt.Errorf("%w: %.100q is a step into what is no object, or past the end of an array", ErrInvalid, step)
	}
	elements := slices.Collect(wire.Elements(parent))
	index, _ := strconv.Atoi(step) // child has found it
	if value == nil {
		return wire.Array(slices.Delete(elements, index, index+1)), nil
	}
	elements[index] = value
	return wire.Array(elements), nil
}

func withMember(object []byte, name string, value []byte) []byte {
	var members []any
	found := false
	for other, old := range wire.Members(object) {
		if other == name {
			if bytes.Equal(old, value) {
				return object
			}
			old, found = value, true
		}
		members = append(members, other, old)
	}
	if !found {
		members = append(members, name, value)
	}
	return wire.Object(members...)
}
