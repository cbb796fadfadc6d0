// Package sink is the Go kit for plugins that take the broker's events.
//
// A [Batch] stays with the host. Its methods append it to a file, post it or
// sign it without copying it into the plugin, where parsing is slow; Events
// decodes it for a sink that has to look inside.
package sink

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
)

// A Writer delivers one batch. If it fails, the batch counts as dropped, unless
// the error comes from [Retry].
type Writer func(Batch) error

var sinks pdk.Registry[Writer]

// Register adds a sink under its manifest's name. Call it from an init function.
// Setup runs once for each instance, and is the place for [pdk.Config].
func Register(name string, setup func() (Writer, error)) { sinks.Add(name, setup) }

// A Batch is a run of events, oldest first. It is valid until the Writer returns.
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

// An Event is one thing that the broker did.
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

// pass calls a host function with the batch as its data.
func pass(function func(request, data uint64) uint64, f Format, request, result any) ([]byte, error) {
	return pdk.CallHost(func(request, _ uint64) uint64 { return function(request, hostBatch(uint64(f))) }, request, nil, result)
}

// Bytes copies the batch into the plugin.
func (Batch) Bytes(f Format) ([]byte, error) {
	return pdk.CallHost(hostRead, map[string]Format{"format": f}, nil, nil)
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
	_, err := pass(hostFile, Lines, map[string]string{"op": "append", "path": path}, nil)
	return err
}

// Post sends the batch as the body of a POST request. Any status is a Response.
func (Batch) Post(f Format, url string, header pdk.Header, timeout time.Duration) (_ *pdk.Response, err error) {
	response := new(pdk.Response)
	request := map[string]any{"method": "POST", "url": url, "headers": header, "timeout_ms": timeout.Milliseconds()}
	if response.Body, err = pass(hostHTTP, f, request, response); err != nil {
		return nil, err
	}
	return response, nil
}

// HMAC returns the HMAC-SHA256 of a prefix followed by the batch.
func (Batch) HMAC(f Format, key []byte, prefix string) ([]byte, error) {
	return pass(hostHMAC, f, map[string]any{"key": key, "prefix": prefix}, nil)
}

type retry struct {
	error
	after time.Duration
}

// Retry returns the error by which a Writer asks for the same batch again. The
// host does the waiting, and newer batches queue meanwhile.
func Retry(after time.Duration, cause error) error { return &retry{cause, after} }

type outcome struct {
	RetryAfterMS int64  `json:"retry_after_ms,omitempty"`
	Error        string `json:"error,omitempty"`
}

// write is the body of the export.
func write(b Batch) (outcome, error) {
	writer, err := sinks.Current()
	if err == nil {
		err = writer(b)
	}
	if r, ok := errors.AsType[*retry](err); ok {
		return outcome{max(r.after.Milliseconds(), 1), r.Error()}, nil
	}
	return outcome{}, err
}
