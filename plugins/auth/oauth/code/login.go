package code

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/auth"
	"github.com/wfmcp/wfmcp/plugins/auth/oauth/provider"
)

const deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"

// pending is a login between its steps. The old grant stands until it ends.
type pending struct {
	Grant    grant   `json:"grant"`
	Verifier string  `json:"verifier,omitempty"`
	Device   *device `json:"device,omitempty"`
}

// device is a device authorization (RFC 8628).
type device struct {
	Code     string `json:"device_code"`
	UserCode string `json:"user_code"`
	URL      string `json:"verification_uri"`
	FullURL  string `json:"verification_uri_complete,omitempty"`
	Seconds  int    `json:"interval,omitempty"`
}

func (s settings) begin(l *auth.Login) (auth.Next, error) {
	old, err := s.load()
	if err != nil {
		return nil, err
	}
	p, err := provider.Discover(l.URL, s.Settings, l.Challenges)
	if err != nil {
		return nil, err
	}
	issuer, message := p.Server.Issuer, ""
	if was := old.Provider.Server.Issuer; was != "" && was != issuer {
		if old.Client.ID == s.ClientID && s.Issuer == "" {
			return nil, fmt.Errorf("the server now names the issuer %.200q, and the configured client belongs to %q; if that is expected, log out first", issuer, was)
		}
		old, message = grant{}, fmt.Sprintf("The server's issuer has changed from %s to %s.", was, issuer)
	}
	g := grant{Provider: *p, Scopes: s.scopes(p, old, l.Challenges)}
	if s.Flow == "device" && p.Server.Device == "" {
		return nil, fmt.Errorf("%.200q offers no login by device code; take flow out of wfmcp.auth.config", issuer)
	} else if s.Flow != "device" && (p.Server.Authorize == "" || !slices.Contains(p.Server.PKCE, "S256")) {
		return nil, fmt.Errorf("%.200q does not say that it takes a login with PKCE (S256), which MCP requires; if it does, give authorization_url and token_url in wfmcp.auth.config", issuer)
	}
	if g.Client, err = s.client(p, l.RedirectURI, g.Scopes); err != nil {
		return nil, err
	}
	ask := url.Values{}
	if len(g.Scopes) > 0 {
		ask.Set("scope", strings.Join(g.Scopes, " "))
	}
	if p.Resource != "" {
		ask.Set("resource", p.Resource)
	}
	if s.Flow != "device" {
		return g.authorize(l, ask, message)
	}
	next := pending{Grant: g, Device: &device{Seconds: 5}}
	return next.poll(message, p.Post(p.Server.Device, g.Client, ask, next.Device))
}

// scopes never drops one that an earlier login asked for, nor one of a step-up.
func (s settings) scopes(p *provider.Provider, old grant, challenges []string) []string {
	scopes := provider.Union(old.Scopes, p.Scopes)
	if s.Scopes != nil {
		if scopes = provider.Union(s.Scopes); provider.ParseChallenges(challenges).Error == "insufficient_scope" {
			scopes = provider.Union(scopes, old.Scopes, p.Scopes)
		}
	}
	// Alone, it would take the place of the provider's default scopes.
	if len(scopes) > 0 && slices.Contains(p.Server.Scopes, "offline_access") {
		scopes = provider.Union(scopes, []string{"offline_access"})
	}
	return scopes
}

// client registers anew at each login: the redirect's port differs, and a
// provider that has forgotten a client would fail in the browser, unseen.
func (s settings) client(p *provider.Provider, redirectURI string, scopes []string) (provider.Client, error) {
	const fix = "register a client for the redirect URI in wfmcp.auth.callback, and give its client_id in wfmcp.auth.config, or use the bearer plugin with a token"
	switch {
	case s.ClientID != "":
		return provider.Client{ID: s.ClientID, Secret: s.ClientSecret, Method: s.AuthMethod}, nil
	case s.ClientURL != "" && p.Server.TakesURLs:
		return provider.Client{ID: s.ClientURL}, nil
	case p.Server.Register == "":
		return provider.Client{}, fmt.Errorf("%.200q lets no client register itself; %s", p.Server.Issuer, fix)
	}
	grants := []string{"authorization_code", "refresh_token"}
	if s.Flow == "device" {
		grants = append(grants, deviceGrant)
	}
	c, err := p.Register(redirectURI, grants, scopes)
	if err != nil {
		err = fmt.Errorf("cannot register with %.200q: %w; %s", p.Server.Issuer, err, fix)
	}
	return c, err
}

func (g grant) authorize(l *auth.Login, ask url.Values, message string) (auth.Next, error) {
	address, err := url.Parse(g.Provider.Server.Authorize)
	if err != nil {
		return nil, err
	}
	verifier := rand.Text() + rand.Text()
	challenge, query := sha256.Sum256([]byte(verifier)), address.Query()
	maps.Copy(query, ask)
	maps.Copy(query, url.Values{
		"response_type": {"code"}, "client_id": {g.Client.ID}, "redirect_uri": {l.RedirectURI}, "state": {l.State},
		"code_challenge": {base64.RawURLEncoding.EncodeToString(challenge[:])}, "code_challenge_method": {"S256"},
	})
	address.RawQuery = query.Encode()
	return &auth.Step{Message: message, URL: address.String(), Callback: true, Carry: pending{Grant: g, Verifier: verifier}}, nil
}

func (p pending) poll(message string, err error) (auth.Next, error) {
	d := p.Device
	return &auth.Step{Message: message, URL: cmp.Or(d.FullURL, d.URL), UserCode: d.UserCode, Wait: time.Duration(d.Seconds) * time.Second, Carry: p}, err
}

func finish(l *auth.Login) (auth.Next, error) {
	var p pending
	if err := l.Carry(&p); err != nil {
		return nil, err
	}
	g, err := p.Grant, error(nil)
	if p.Device != nil {
		g.Token, err = g.Provider.Token(g.Client, url.Values{"grant_type": {deviceGrant}, "device_code": {p.Device.Code}})
		switch provider.Denied(err) {
		case "slow_down":
			p.Device.Seconds += 5
			fallthrough
		case "authorization_pending":
			return p.poll("", nil)
		}
	} else if err = checkCallback(g.Provider.Server, l.Callback); err == nil {
		g.Token, err = g.Provider.Token(g.Client, url.Values{
			"grant_type": {"authorization_code"}, "code": {l.Callback["code"]}, "redirect_uri": {l.RedirectURI}, "code_verifier": {p.Verifier},
		})
	}
	if err != nil {
		return nil, err
	}
	credential := g.Token.Credential(g.Client)
	if subject := g.Token.Subject(); subject != "" {
		credential.Identity = g.Provider.Server.Issuer + " " + subject
	}
	g.Token.ID = ""
	return credential, pdk.Secret.Save(grantKey, g)
}

// checkCallback looks at the issuer first (RFC 9207): nothing that another says
// may be acted on or shown.
func checkCallback(server provider.Server, query auth.Values) error {
	switch issuer, named := query["iss"]; {
	case named && issuer != server.Issuer && server.Issuer != "", !named && server.NamesItself:
		return fmt.Errorf("the browser did not come back from the issuer %.200q; the login was stopped", server.Issuer)
	case query["error"] != "":
		return &provider.Denial{Code: query["error"], Description: query["error_description"]}
	case query["code"] == "":
		return errors.New("the browser came back without a code")
	}
	return nil
}
