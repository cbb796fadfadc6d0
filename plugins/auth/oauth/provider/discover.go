// Package provider finds the authorization server of an MCP server, and speaks
// to its endpoints through the host.
package provider

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
)

const timeout = 20 * time.Second

// Settings are those that both OAuth plugins have.
type Settings struct {
	ClientID     string   `json:"client_id"`
	ClientSecret string   `json:"client_secret"`
	AuthMethod   string   `json:"auth_method"`
	Scopes       []string `json:"scopes"`
	Issuer       string   `json:"issuer"`
	Resource     *string  `json:"resource"`
	MetadataURL  string   `json:"metadata_url"`
	AuthorizeURL string   `json:"authorization_url"`
	TokenURL     string   `json:"token_url"`
}

// A Server is an authorization server's metadata (RFC 8414).
type Server struct {
	Issuer      string   `json:"issuer"`
	Authorize   string   `json:"authorization_endpoint,omitempty"`
	Token       string   `json:"token_endpoint"`
	Register    string   `json:"registration_endpoint,omitempty"`
	Revoke      string   `json:"revocation_endpoint,omitempty"`
	Device      string   `json:"device_authorization_endpoint,omitempty"`
	Scopes      []string `json:"scopes_supported,omitempty"`
	PKCE        []string `json:"code_challenge_methods_supported,omitempty"`
	AuthMethods []string `json:"token_endpoint_auth_methods_supported,omitempty"`
	TakesURLs   bool     `json:"client_id_metadata_document_supported,omitempty"`
	NamesItself bool     `json:"authorization_response_iss_parameter_supported,omitempty"`
}

// A Provider is where the tokens for one MCP server come from.
type Provider struct {
	Server Server `json:"server"`
	// Resource is what tokens are asked for (RFC 8707), unless it is empty.
	Resource string `json:"resource,omitempty"`
	// Scopes are those that the MCP server asks for, or else lists.
	Scopes []string `json:"-"`
}

// Discover finds the provider of the server at an address. Without challenges
// from it, it provokes one.
func Discover(address string, s Settings, challenges []string) (*Provider, error) {
	if rest, ok := strings.CutPrefix(address, "ws"); ok {
		address = "http" + rest
	}
	target, err := url.Parse(address)
	if err != nil || target.Host == "" {
		return nil, errors.New("OAuth needs a server with a url")
	}
	if err := secure(address); err != nil {
		return nil, err
	}
	target.Host = strings.ToLower(target.Host)
	p := &Provider{Resource: strings.TrimSuffix(target.String(), "/")}
	if s.TokenURL != "" {
		p.Server = Server{Issuer: s.Issuer, Authorize: s.AuthorizeURL, Token: s.TokenURL, PKCE: []string{"S256"}}
		p.Scopes = ParseChallenges(challenges).Scopes
	} else if err := p.discover(target, s, challenges); err != nil {
		return nil, err
	}
	if s.Resource != nil {
		p.Resource = *s.Resource
	}
	server := &p.Server
	server.Authorize = cmp.Or(s.AuthorizeURL, server.Authorize)
	for _, endpoint := range []string{server.Authorize, server.Token, server.Register, server.Revoke, server.Device} {
		if err := secure(endpoint); endpoint != "" && err != nil {
			return nil, err
		}
	}
	if server.Token == "" {
		return nil, fmt.Errorf("%.200q has no token endpoint; give token_url in wfmcp.auth.config", server.Issuer)
	}
	return p, nil
}

func (p *Provider) discover(target *url.URL, s Settings, challenges []string) error {
	if challenges == nil {
		challenges = provoke()
	}
	challenge := ParseChallenges(challenges)
	// RFC 9728
	var resource struct {
		Resource string   `json:"resource"`
		Servers  []string `json:"authorization_servers"`
		Scopes   []string `json:"scopes_supported"`
	}
	const wellKnown = "/.well-known/oauth-protected-resource"
	origin := target.Scheme + "://" + target.Host
	found, err := fetch(&resource, challenge.MetadataURL, origin+wellKnown+strings.TrimSuffix(target.EscapedPath(), "/"), origin+wellKnown)
	issuer := cmp.Or(s.Issuer, origin) // as in revision 2025-03-26, which had no such document
	switch {
	case err != nil:
		return err
	case !found:
	case !covers(resource.Resource, target) && (s.Resource == nil || *s.Resource != resource.Resource):
		return fmt.Errorf("the server's metadata is for %.200q, which is not its own address; if that is intended, set resource to it in wfmcp.auth.config", resource.Resource)
	case len(resource.Servers) == 0:
		p.Resource = resource.Resource
	case s.Issuer != "" && !slices.Contains(resource.Servers, s.Issuer):
		return fmt.Errorf("the server now names the issuer %.200q, and the config %q; if that is expected, change wfmcp.auth.config", resource.Servers[0], s.Issuer)
	default:
		p.Resource, issuer = resource.Resource, cmp.Or(s.Issuer, resource.Servers[0])
	}
	if p.Scopes = challenge.Scopes; p.Scopes == nil {
		p.Scopes = resource.Scopes
	}
	return p.describe(issuer, s, !found && s.Issuer == "")
}

// describe reads an issuer's metadata. One that was only guessed may have none.
func (p *Provider) describe(issuer string, s Settings, guessed bool) error {
	u, err := url.Parse(issuer)
	if err != nil || secure(issuer) != nil {
		return secure(issuer)
	}
	origin, path := u.Scheme+"://"+u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	places := []string{origin + oauth + path, origin + openID + path, origin + path + openID}
	if s.MetadataURL != "" {
		places = []string{s.MetadataURL}
	}
	found, err := fetch(&p.Server, places...)
	switch {
	case err != nil:
		return err
	case !found && guessed && s.MetadataURL == "":
		p.Server = Server{Issuer: origin, Authorize: origin + "/authorize", Token: origin + "/token", Register: origin + "/register", PKCE: []string{"S256"}}
	case !found:
		return fmt.Errorf("the issuer %.200q publishes no metadata; give authorization_url and token_url in wfmcp.auth.config", issuer)
	case s.MetadataURL != "" && s.Issuer == "": // the operator vouches for it
	case p.Server.Issuer != issuer && (path != "" || strings.TrimSuffix(p.Server.Issuer, "/") != origin):
		return fmt.Errorf("the metadata of the issuer %.200q claims to be that of %.200q; if you trust it, give its address as metadata_url in wfmcp.auth.config", issuer, p.Server.Issuer)
	}
	return nil
}

// provoke returns the challenges to a request that starts no session.
func provoke() []string {
	response, err := pdk.Do(pdk.Request{
		Method: "POST", Timeout: timeout, Body: []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`),
		Header: pdk.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}},
	})
	if err != nil {
		return nil // the next request says why
	}
	return response.Header["Www-Authenticate"]
}

// fetch decodes the first of the documents that exists. A failure is an error
// only if none does, and is never taken for absence.
func fetch[T any](into *T, places ...string) (found bool, failure error) {
	for _, place := range Union(places) {
		if place == "" {
			continue
		}
		err := secure(place)
		var response *pdk.Response
		if err == nil {
			response, err = pdk.Do(pdk.Request{URL: place, Timeout: timeout, Header: pdk.Header{"Accept": {"application/json"}}})
		}
		var document T
		switch {
		case err != nil:
			failure = cmp.Or(failure, err)
		case response.Status >= 500 || response.Status == 429:
			failure = cmp.Or(failure, fmt.Errorf("%.200s answered HTTP %d; try again later", place, response.Status))
		case response.Status == 200 && json.Unmarshal(response.Body, &document) == nil:
			*into = document
			return true, nil
		}
	}
	return false, failure
}

// covers reports whether a resource is the target or a path above it.
func covers(resource string, target *url.URL) bool {
	u, err := url.Parse(resource)
	origin := func(u *url.URL) string {
		return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return err == nil && origin(u) == origin(target) && strings.HasPrefix(target.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

func secure(address string) error {
	if u, err := url.Parse(address); err == nil && (u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && Loopback(address)) {
		return nil
	}
	return fmt.Errorf("OAuth needs HTTPS beyond this machine, and %.200q is no https URL", address)
}

// Loopback reports whether a URL is on this machine.
func Loopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(u.Hostname())
	return strings.EqualFold(u.Hostname(), "localhost") || err == nil && ip.IsLoopback()
}
