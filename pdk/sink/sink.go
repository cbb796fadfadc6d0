// Package sink is the Go kit for plugins that take the broker's events.
//
// A [Batch] stays with the host. Its methods append it to a file, post it or
// sign it without copying it into the plugin, where parsing is slow; Events
// decodes it for a sink that has to look inside.
package sink

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/internal/abi"
)

// A Sink is what a plugin does.
type Sink struct {
	// Write delivers one batch. If it fails, the batch counts as dropped, unless
	// the error comes from [Retry].
	Write func(Batch) error
}

var sinks abi.Registry[*Sink]

// Register adds a sink to the module, under the name in its plugin.json. Call it
// from an init function. Setup runs once in each instance, before its first call:
// it reads [pdk.Config] and sets Write.
func Register(name string, setup func(*Sink) error) {
	sinks.Add(name, func() (*Sink, error) {
		s := new(Sink)
		err := setup(s)
		if err == nil && s.Write == nil {
			err = errors.New("its sink has no Write function")
		}
		return s, err
	})
}

// A Batch is a run of events, oldest first. It is valid until Write returns.
type Batch struct {
	// ID is unique, and the same in each attempt.
	ID string `json:"id"`
	// Attempt counts from 1.
	Attempt int `json:"attempt"`
	Count   int `json:"count"`
	// Size is the bytes of its JSON Lines.
	Size int `json:"size"`
	// Dropped is how many events the sink has lost since the last batch that it took.
	Dropped int `json:"dropped"`
}

// An Event is one thing that the broker did. Later releases may add kinds.
type Event struct {
	Time       time.Time       `json:"time"`
	Kind       string          `json:"kind"`
	Connection string          `json:"connection_id,omitempty"`
	Capability string          `json:"capability_id,omitempty"`
	Principal  string          `json:"principal,omitempty"`
	Payload    json.RawMessage `json:"payload"`
}

// A Format is a way to write a batch.
type Format uint64

// The formats of a batch.
const (
	Lines Format = iota // an object and a newline for each event
	Array               // one JSON array
)

// block has the host put the batch where a host function can take it.
func (f Format) block() abi.Block { return hostBatch(uint64(f)) }

// Bytes copies the batch into the plugin.
func (Batch) Bytes(f Format) ([]byte, error) {
	if data := abi.TakeBlock(f.block()); data != nil {
		return data, nil
	}
	return nil, abi.ErrNoHost // no batch is empty
}

// Events decodes the batch.
func (b Batch) Events() (events []Event, err error) {
	data, err := b.Bytes(Array)
	if err == nil {
		err = json.Unmarshal(data, &events)
	}
	return events, err
}

// AppendTo is [pdk.AppendFile] of the batch's lines, in one write.
func (Batch) AppendTo(path string) error {
	_, err := abi.Call(abi.File, map[string]string{"op": "append", "path": path}, Lines.block(), nil)
	return err
}

// Post is [pdk.Do] with the batch in place of the request's body. The method is
// POST where it is empty.
func (Batch) Post(f Format, r pdk.Request) (_ *pdk.Response, err error) {
	response := new(pdk.Response)
	request := abi.HTTPRequest{Method: cmp.Or(r.Method, "POST"), URL: r.URL, Headers: r.Header, TimeoutMS: r.Timeout.Milliseconds()}
	if response.Body, err = abi.Call(abi.HTTP, request, f.block(), response); err != nil {
		return nil, err
	}
	return response, nil
}

// HMAC returns the HMAC-SHA256 of a prefix followed by the batch.
func (Batch) HMAC(f Format, key []byte, prefix string) ([]byte, error) {
	return abi.Call(hostHMAC, map[string]any{"key": key, "prefix": prefix}, f.block(), nil)
}

type retry struct {
	error
	after time.Duration
}

// Retry returns the error by which Write asks for the same batch again. The
// host does the waiting, and newer batches queue meanwhile.
func Retry(after time.Duration, cause error) error {
	if cause == nil {
		cause = errors.New("it asks for a retry")
	}
	return &retry{cause, after}
}

type outcome struct {
	RetryAfterMS int64  `json:"retry_after_ms,omitempty"`
	Error        string `json:"error,omitempty"`
}

// write is the body of the export.
func write(b Batch) (outcome, error) {
	s, err := sinks.Current()
	if err == nil {
		err = s.Write(b)
	}
	if r, ok := errors.AsType[*retry](err); ok {
		return outcome{max(r.after.Milliseconds(), 1), r.Error()}, nil
	}
	return outcome{}, err
}
