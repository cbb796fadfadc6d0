package abi

import (
	"encoding/json"
	"io/fs"
)

// A Code is a kind of failure of a call to the host.
type Code string

func (c Code) Error() string { return string(c) }

// The codes of ABI version 1.
const (
	Denied       Code = "denied"
	Invalid      Code = "invalid"
	NotFound     Code = "not_found"
	Limit        Code = "limit"
	Unreachable  Code = "unreachable"
	Unauthorized Code = "unauthorized"
	Failed       Code = "failed"
)

type status struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (s *status) Error() string { return s.Message }

// Is takes a later host's code for Failed.
func (s *status) Is(target error) bool {
	switch s.Code {
	case NotFound:
		return target == NotFound || target == fs.ErrNotExist
	case Denied, Invalid, Limit, Unreachable, Unauthorized:
		return target == s.Code
	}
	return target == Failed
}

// A Block is the offset of some bytes in the host's memory, or 0 for none.
type Block = uint64

// Call calls a host function of the common shape, which frees data. It decodes
// the reply into result, unless that is nil, and returns the reply's bytes.
func Call(function func(request, data Block) Block, request any, data Block, result any) ([]byte, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	text = TakeBlock(function(NewBlock(text), data))
	if len(text) == 0 {
		return nil, ErrNoHost
	}
	reply := struct {
		Error  *status `json:"error"`
		Result any     `json:"result"`
		Data   Block   `json:"data"`
	}{Result: result}
	if err := json.Unmarshal(text, &reply); err != nil {
		return nil, err
	}
	if reply.Error != nil {
		return nil, reply.Error
	}
	return TakeBlock(reply.Data), nil
}

// ErrNoHost is what each call fails with in a native build.
var ErrNoHost error = &status{Failed, "there is no host outside the sandbox; run the plugin with pdktest"}

// An HTTPRequest is the request of [HTTP].
type HTTPRequest struct {
	Method    string              `json:"method,omitempty"`
	URL       string              `json:"url"`
	Headers   map[string][]string `json:"headers,omitempty"`
	TimeoutMS int64               `json:"timeout_ms,omitempty"`
}
