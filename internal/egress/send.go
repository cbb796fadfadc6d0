package egress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
)

const (
	maxRedirects = 10
	// joinBytes is the largest body that is copied into one piece, which net/http
	// then writes together with the head.
	joinBytes = 16 << 10
)

// An Error is a request that got no response. Its text holds no credential.
type Error struct {
	// Sent is false only if the server cannot have acted on the request.
	Sent bool
	Text string
}

func (e *Error) Error() string { return e.Text }

// redirectedBy reports whether a response is a redirect to follow. A 301, 302
// or 303 would turn other methods into a GET and lose the body.
func (r *Request) redirectedBy(response *http.Response) bool {
	switch response.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther:
		if r.method != http.MethodGet && r.method != http.MethodHead {
			return false
		}
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
	default:
		return false
	}
	return response.Header.Get("Location") != ""
}

// send makes one hop.
func (r *Request) send(ctx context.Context) (*http.Response, error) {
	c := r.client
	request := http.Request{Method: r.method, URL: r.url, Header: make(http.Header, len(r.header)+len(c.credentials)+1)}
	request.Header["User-Agent"] = []string{"wfmcp"}
	maps.Copy(request.Header, r.header)
	if r.url == c.base || origin(r.url) == c.origin {
		maps.Copy(request.Header, c.credentials)
		request.Host = c.credentials.Get("Host")
	}
	for _, part := range r.body {
		request.ContentLength += int64(len(part))
	}
	if request.ContentLength > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return r.open(request.ContentLength), nil }
		request.Body = r.open(request.ContentLength)
	}

	// net/http tries another connection only when that is safe, so it is the
	// last attempt that counts.
	var connected atomic.Bool
	response, err := c.transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})))
	switch {
	case err == nil:
		return response, nil
	case connected.Load():
		return nil, &Error{Sent: true, Text: c.Scrub(fmt.Sprintf("%s did not answer: %v", display(r.url), err))}
	}
	return nil, &Error{Text: c.Scrub(fmt.Sprintf("cannot reach %s: %v; check the url and that the server is running", display(r.url), err))}
}

func (r *Request) open(size int64) io.ReadCloser {
	if size <= joinBytes {
		return io.NopCloser(bytes.NewReader(bytes.Join(r.body, nil)))
	}
	parts := net.Buffers(slices.Clone(r.body))
	return io.NopCloser(&parts)
}
