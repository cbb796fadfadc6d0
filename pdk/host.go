package pdk

import (
	"encoding/json"
	"io/fs"
)

// A HostError is a call to the host that failed. Test for a kind of failure with
// errors.Is and one of the Err constants.
type HostError struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *HostError) Error() string { return e.Message }

// Is reports whether target is the error's Code. ErrNotFound is also fs.ErrNotExist.
func (e *HostError) Is(target error) bool {
	return target == e.Code || target == fs.ErrNotExist && e.Code == ErrNotFound
}

// A Code is a kind of HostError.
type Code string

func (c Code) Error() string { return string(c) }

// Why a call to the host failed.
const (
	ErrDenied       Code = "denied"       // a grant is missing, which the message names
	ErrInvalid      Code = "invalid"      // the request is malformed
	ErrNotFound     Code = "not_found"    // there is no such key or file
	ErrLimit        Code = "limit"        // something is too large
	ErrUnreachable  Code = "unreachable"  // the HTTP request never left
	ErrUnauthorized Code = "unauthorized" // the connection has no usable credentials
	ErrFailed       Code = "failed"       // anything else; an HTTP request may have run
)

// CallHost calls a host function of the common shape, for the package of a kind
// that has one of its own. It decodes the reply into result, unless that is nil,
// and returns the reply's bytes.
func CallHost(function func(request, data uint64) uint64, request any, data []byte, result any) ([]byte, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	text = takeBlock(function(newBlock(text), newBlock(data)))
	if len(text) == 0 {
		return nil, &HostError{ErrFailed, "there is no host outside the sandbox; run the plugin with pdktest"}
	}
	reply := struct {
		Error  *HostError `json:"error"`
		Result any        `json:"result"`
		Data   uint64     `json:"data"`
	}{Result: result}
	if err := json.Unmarshal(text, &reply); err != nil {
		return nil, err
	}
	if reply.Error != nil {
		return nil, reply.Error
	}
	return takeBlock(reply.Data), nil
}
