package pdktest

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"time"
)

// A Retry is a sink's request for the same batch again.
type Retry struct {
	After time.Duration
	Text  string
}

func (r *Retry) Error() string { return r.Text }

type delivery struct {
	ID      string `json:"id"`
	Attempt int    `json:"attempt"`
	Count   int    `json:"count"`
	Size    int    `json:"size"`
	Dropped int    `json:"dropped"`

	lines []byte
}

// Deliver hands a sink one batch of events, each a sink.Event or JSON. The error
// is an *Error for a batch that it lost, or a *Retry.
func (p *Plugin) Deliver(events ...any) error {
	p.t.Helper()
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, event := range events {
		if err := encoder.Encode(asJSON(event)); err != nil {
			p.t.Fatalf("pdktest: an event is not JSON: %v", err)
		}
	}
	p.delivery = delivery{ID: rand.Text(), Count: len(events), Size: lines.Len(), lines: lines.Bytes()}
	return p.Redeliver()
}

// Redeliver makes the next attempt at the last batch, as the broker does after a Retry.
func (p *Plugin) Redeliver() error {
	p.t.Helper()
	p.delivery.Attempt++
	var outcome struct {
		RetryAfterMS int64  `json:"retry_after_ms"`
		Error        string `json:"error"`
	}
	if err := p.call("wfmcp_sink_write", p.delivery, &outcome, p.delivery.lines); err != nil || outcome.RetryAfterMS <= 0 {
		return err
	}
	return &Retry{time.Duration(outcome.RetryAfterMS) * time.Millisecond, outcome.Error}
}
