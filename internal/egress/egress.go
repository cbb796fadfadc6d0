// Package egress makes HTTP requests for plugins. It holds each request and
// redirect to the plugin's grant, and attaches a connection's credentials
// itself, so that no plugin sees them and no other origin gets them.
package egress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/plugin"
)

const (
	// idlePerHost is high so that overlapping calls do not redial.
	idlePerHost    = 256
	idleTimeout    = 90 * time.Second
	connectTimeout = 15 * time.Second
	maxHeadBytes   = 1 << 20
)

// Options describe what one plugin may reach for one connection.
type Options struct {
	Plugin *plugin.Plugin
	// Config is the plugin's own, whose settings can name granted origins.
	Config json.RawMessage
	// URL is the connection's own, and may be empty. Its userinfo and Headers
	// are sent to its origin alone.
	URL     string
	Headers map[string]string
}

// A Client is safe for concurrent use.
type Client struct {
	base        *url.URL // without userinfo
	origin      string
	credentials http.Header
	plugin      *plugin.Plugin
	config      json.RawMessage
	ownDenial   error // the verdict on base, which most requests need
	secrets     *strings.Replacer
	transport   *http.Transport
}

// New returns a client that takes its proxy from the environment.
func New(o Options) (*Client, error) {
	base, err := url.Parse(o.URL)
	if err != nil { // its text would repeat the URL
		return nil, errors.New("the url is malformed; write it as https://host/path")
	}
	c := &Client{
		base: base, origin: origin(base), credentials: http.Header{}, plugin: o.Plugin, config: o.Config,
		transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
			ForceAttemptHTTP2:      true,
			TLSHandshakeTimeout:    connectTimeout,
			MaxIdleConnsPerHost:    idlePerHost,
			IdleConnTimeout:        idleTimeout,
			MaxResponseHeaderBytes: maxHeadBytes,
		},
	}
	if password, _ := base.User.Password(); base.User != nil {
		(&http.Request{Header: c.credentials}).SetBasicAuth(base.User.Username(), password)
	}
	for name, value := range o.Headers {
		c.credentials.Set(name, value)
	}
	c.secrets = secrets(base, c.credentials)
	base.User = nil
	c.ownDenial = c.permit(base)
	return c, nil
}

// Close closes the idle connections. Requests end with their contexts.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// URL returns the connection's URL without userinfo or query.
func (c *Client) URL() string { return display(c.base) }

// Origin returns the origin of a reference to the connection's URL, or "".
func (c *Client) Origin(reference string) string {
	u, err := c.base.Parse(reference)
	if err != nil {
		return ""
	}
	return origin(u)
}

// A Request has been checked against the grant, and can be sent once.
type Request struct {
	client *Client
	method string
	url    *url.URL
	header http.Header
	body   [][]byte
}

// ErrMalformed is wrapped by the error for a request that no grant would allow.
var ErrMalformed = errors.New("malformed request")

// NewRequest checks a request without any I/O. The reference is resolved
// against the connection's URL. The body is its parts joined, and is not copied.
func (c *Client) NewRequest(method, reference string, header http.Header, body ...[]byte) (*Request, error) {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions:
	default: // TRACE would echo the credentials, and CONNECT would leave the origin.
		return nil, fmt.Errorf("%w: the method %.20q is not offered", ErrMalformed, method)
	}
	u, err := c.resolve(c.base, reference)
	if err != nil {
		return nil, err
	}
	return &Request{client: c, method: method, url: u, header: header, body: body}, nil
}

// resolve returns the target of a reference, if it is granted.
func (c *Client) resolve(base *url.URL, reference string) (*url.URL, error) {
	if reference == "" && base == c.base && c.origin != "" {
		return base, c.ownDenial
	}
	u, err := base.Parse(reference)
	if err != nil || origin(u) == "" {
		return nil, fmt.Errorf("%w: the address is no http or https URL", ErrMalformed)
	}
	u.User = nil
	return u, c.permit(u)
}

func (c *Client) permit(u *url.URL) error {
	if c.plugin.Grants.HTTP.Allows(u, c.origin, c.config) {
		return nil
	}
	return fmt.Errorf("%s lacks the http grant for %s", c.plugin, origin(u))
}

// Do sends the request, follows the redirects that keep its method, and returns
// the response with its body unread. Its errors are of the type *Error.
func (r *Request) Do(ctx context.Context) (*http.Response, error) {
	for range maxRedirects {
		response, err := r.send(ctx)
		if err != nil || !r.redirectedBy(response) {
			return response, err
		}
		response.Body.Close()
		next, err := r.client.resolve(r.url, response.Header.Get("Location"))
		if err != nil {
			return nil, &Error{Text: fmt.Sprintf("%s redirects elsewhere: %v", display(r.url), err)}
		}
		if origin(next) != origin(r.url) { // the plugin's own credentials stay behind too
			r.header.Del("Authorization")
			r.header.Del("Cookie")
		}
		r.url = next
	}
	return nil, &Error{Text: fmt.Sprintf("%s redirects more than %d times", display(r.url), maxRedirects)}
}

// origin returns scheme://host[:port] in one spelling, or "" for a URL that is
// not HTTP.
func origin(u *url.URL) string {
	if u.Hostname() == "" {
		return ""
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), ":")
	switch u.Scheme {
	case "http":
		return "http://" + strings.TrimSuffix(host, ":80")
	case "https":
		return "https://" + strings.TrimSuffix(host, ":443")
	}
	return ""
}

func display(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}
