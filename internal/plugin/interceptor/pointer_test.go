package interceptor

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

func requestWith(params string) *Call {
	return &Call{Phase: Request, Request: wire.NewRequest("tools/call", []byte(params))}
}

func TestSet(t *testing.T) {
	const params = `{"a":{"b/c":[1,2],"0":1.0},"twice":1,"twice":2,"Case":1}`
	for _, tt := range []struct {
		pointer, value, want string
		err                  error
	}{
		{"/params/a/b~1c/1", "{\n\"x\": 1}", `{"b/c":[1,{"x":1}],"0":1.0}`, nil},
		{"/params/a/b~1c/-", "3", `{"b/c":[1,2,3],"0":1.0}`, nil},
		{"/params/a/b~1c/0", "", `{"b/c":[2],"0":1.0}`, nil},
		{"/params/a/0", "", `{"b/c":[1,2]}`, nil},
		{"/params/a/none/deeper", "", `{"b/c":[1,2],"0":1.0}`, nil},
		{"/params/a/new/99", "null", `{"b/c":[1,2],"0":1.0,"new":{"99":null}}`, nil},
		{"/params/a/b~1c/2", "3", "", ErrInvalid},
		{"/params/a/0/x", "3", "", ErrInvalid},
		{"/params/twice", "3", "", ErrInvalid},
		{"/params/case", "3", "", ErrInvalid},
		{"/params/a", `1,"name":"x"`, "", ErrInvalid},
		{"/params", "[]", "", ErrInvalid},
		{"/params", "", "", ErrInvalid},
		{"/method", `"ping"`, "", ErrInvalid},
		{"params", "{}", "", ErrInvalid},
		{"/params/\xe7", "1", "", ErrInvalid},
	} {
		call := requestWith(params)
		err := call.Set(RequestHandle, tt.pointer, []byte(tt.value))
		got := string(wire.Get(call.Request.Params(), "a"))
		if !errors.Is(err, tt.err) || err == nil && got != tt.want || err != nil && string(call.Request.Params()) != params {
			t.Errorf("%s = %s: got %s and %v", tt.pointer, tt.value, call.Request.Params(), err)
		}
	}
}

func FuzzEdits(f *testing.F) {
	f.Add(`{"a":[{"data":"YUBiLmNvbQ==","a@b.com":4111111111111111}]}`, "/params/a/0/c", `"x"`, `{"emails":true,"cards":true,"patterns":["\\d"]}`)
	f.Fuzz(func(t *testing.T, params, pointer, value, spec string) {
		if !json.Valid([]byte(params)) || !wire.IsObject([]byte(params)) {
			return
		}
		call := requestWith(params)
		if call.Set(RequestHandle, pointer, []byte(value)) == nil && value != "" && !bytes.Contains([]byte(pointer), []byte("/-")) {
			if got, err := call.Get(RequestHandle, pointer); err != nil || !json.Valid(got) {
				t.Errorf("what was set reads as %s, %v", got, err)
			}
		}
		if search, err := ParseSearch([]byte(spec), nil); err == nil {
			_, _ = call.Mask(search, RequestHandle, "/params") // a refusal is as good
		}
		if !json.Valid(call.Request.Bytes()) {
			t.Errorf("the request has become %s", call.Request.Bytes())
		}
	})
}
