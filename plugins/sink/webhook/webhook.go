// Package webhook is the sink that posts signed batches.
package webhook

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/sink"
)

type hook struct {
	URL       string            `json:"url"`
	Secret    string            `json:"secret"`
	Headers   map[string]string `json:"headers"`
	Attempts  int               `json:"attempts"`
	RetryMS   int64             `json:"retry_ms"`
	TimeoutMS int64             `json:"timeout_ms"`

	key []byte
}

// Setup makes the sink that the config describes.
func Setup(s *sink.Sink) error {
	h := &hook{Attempts: 8, RetryMS: 500, TimeoutMS: 10_000}
	err := pdk.Config(h)
	h.key = []byte(h.Secret)
	if encoded, ok := strings.CutPrefix(h.Secret, "whsec_"); ok {
		if h.key, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			err = errors.New("a secret that starts with whsec_ must go on in base64")
		}
	}
	s.Write = h.write
	return err
}

func (h *hook) write(b sink.Batch) error {
	response, err := h.post(b)
	wait := time.Duration(h.RetryMS) * time.Millisecond << (b.Attempt - 1)
	wait += rand.N(wait/4 + 1) //nolint:gosec // jitter, so that brokers do not return all at once
	switch {
	case err != nil:
		if !errors.Is(err, pdk.ErrUnreachable) && !errors.Is(err, pdk.ErrFailed) {
			return err
		}
	case response.Status/100 == 2:
		return nil
	default:
		// The body is left out, as it may quote the request's credentials.
		err = fmt.Errorf("the webhook answered HTTP %d", response.Status)
		if response.Status < 500 && response.Status != 408 && response.Status != 429 {
			return err
		}
		wait = max(wait, retryAfter(response.Header.Get("Retry-After")))
	}
	if b.Attempt >= h.Attempts {
		return fmt.Errorf("gave up after attempt %d: %w", b.Attempt, err)
	}
	return sink.Retry(wait, err)
}

// post signs each attempt anew, so that a receiver can refuse old timestamps.
func (h *hook) post(b sink.Batch) (*pdk.Response, error) {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	mac, err := b.HMAC(sink.Array, h.key, b.ID+"."+now+".")
	if err != nil {
		return nil, err
	}
	header := pdk.Header{}
	for name, value := range h.Headers {
		header.Set(name, value)
	}
	header.Set("Content-Type", "application/json")
	header.Set("Webhook-Id", b.ID)
	header.Set("Webhook-Timestamp", now)
	header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac))
	return b.Post(sink.Array, pdk.Request{URL: h.URL, Header: header, Timeout: time.Duration(h.TimeoutMS) * time.Millisecond})
}

// retryAfter reads seconds or a date, and returns no wait for anything else.
func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseInt(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := time.Parse(time.RFC1123, text); err == nil {
		return time.Until(date)
	}
	return 0
}
