package pdk

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/pdk/internal/abi"
)

// A Header is an HTTP header. Its methods ignore the case of names, and it
// converts to and from net/http's.
type Header map[string][]string

// Get returns a field's first value, or "".
func (h Header) Get(name string) string {
	for key, values := range h {
		if strings.EqualFold(key, name) && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// Set replaces a field's values.
func (h Header) Set(name, value string) {
	maps.DeleteFunc(h, func(key string, _ []string) bool { return strings.EqualFold(key, name) })
	h[name] = []string{value}
}

// A Request is an HTTP request that the host makes, if the http grant allows it.
// To the connection's own origin the host adds the connection's credentials.
type Request struct {
	// Method is GET where it is empty.
	Method string
	// URL is absolute, or relative to the connection's. One that starts with ~/ is
	// appended to that URL's path and query.
	URL    string
	Header Header
	Body   []byte
	// Timeout covers the whole exchange. It is a minute where it is zero.
	Timeout time.Duration
}

// A Response is a whole HTTP response, of at most 16 MiB.
type Response struct {
	Status int    `json:"status"`
	Header Header `json:"headers"`
	Body   []byte `json:"-"`
}

// Do sends a request, and follows its redirects. Any status is a Response.
func Do(r Request) (_ *Response, err error) {
	response := new(Response)
	request := abi.HTTPRequest{Method: r.Method, URL: r.URL, Headers: r.Header, TimeoutMS: r.Timeout.Milliseconds()}
	response.Body, err = abi.Call(abi.HTTP, request, abi.NewBlock(r.Body), response)
	if err != nil {
		return nil, err
	}
	return response, nil
}

// Get is Do for a plain GET.
func Get(url string) (*Response, error) { return Do(Request{URL: url}) }

// Err returns nil for a status of 2xx, and otherwise an error with the status and
// the start of the body.
func (r *Response) Err() error {
	if r.Status/100 == 2 {
		return nil
	}
	return fmt.Errorf("HTTP %d: %.500s", r.Status, r.Body)
}

// FetchJSON sends in as JSON, unless it is nil, and decodes the response into
// out, unless that is nil. A status other than 2xx is an error.
func FetchJSON(method, url string, in, out any) (err error) {
	r := Request{Method: method, URL: url, Header: Header{"Accept": {"application/json"}}}
	if in != nil {
		r.Header.Set("Content-Type", "application/json")
		if r.Body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	response, err := Do(r)
	if err != nil {
		return err
	}
	if err := response.Err(); err != nil || out == nil {
		return err
	}
	if err := json.Unmarshal(response.Body, out); err != nil {
		return fmt.Errorf("the response is not the JSON expected: %w", err)
	}
	return nil
}
