package config

import (
	"cmp"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
)

// NoAuth as an Auth's Plugin passes a server's 401 on as it is.
const NoAuth = "none"

// Auth says how a connection gets its credentials.
type Auth struct {
	// Plugin is empty for OAuth, should the server ask for a login.
	Plugin   string          `koanf:"plugin"`
	Config   json.RawMessage `koanf:"config"`
	Personal bool            `koanf:"per" enum:"connection,principal" default:"connection"`
	// Callback is where `wfmcp login` listens for the browser. Empty is any port.
	Callback string `koanf:"callback"`
	// BuiltIn is set where a client's key chose the plugin, which then is never an external one.
	BuiltIn bool `json:",omitempty"`
}

// A TokenEndpoint says where callers' tokens are exchanged. Either field may be empty.
type TokenEndpoint struct {
	Issuer string `json:"issuer"`
	URL    string `json:"token_url"`
}

// TokenEndpoint returns what the settings of a plugin with the exchange grant say of it.
func (a Auth) TokenEndpoint() (e TokenEndpoint) {
	_ = json.Unmarshal(a.Config, &e) // with neither, it is the one that the caller's issuer publishes
	return e
}

func (a *Auth) read(l *loader, n *node) {
	if n.kind == kindText {
		a.Plugin = l.text(n)
		return
	}
	l.decode(n, a)
	if a.Plugin == NoAuth && a.Personal {
		l.fail(n, `"per: principal" needs a plugin to log in with; name one`)
	}
	if a.Callback != "" && !isCallback(a.Callback) {
		l.fail(n.get("callback"), "no address to listen on; write one such as http://localhost:8765/callback")
	}
}

func isCallback(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	port, _ := strconv.ParseUint(u.Port(), 10, 16)
	host := u.Hostname()
	return u.Scheme == "http" && port > 0 && (host == "localhost" || host == "127.0.0.1" || host == "::1")
}

// clientAuth translates a client's OAuth keys into the oauth plugin's, where the
// entry's own settings give none.
func (l *loader) clientAuth(c *Connection) {
	e, a := l.entry, &c.Auth
	if a.Plugin != "" && a.Plugin != "oauth" || c.Transport.URL == "" {
		return
	}
	block := e.first("oauth", "auth")
	if n := block.get("plugin"); n != nil {
		l.fail(block, "this is a setting of wfmcp's; move it under %q in this entry", ownKey)
	}
	if block.is(kindBool) && !l.flag(block) && a.Plugin == "" && !a.Personal {
		a.Plugin = NoAuth
	}
	if port := block.get("callbackPort"); port != nil && a.Callback == "" {
		a.Callback = "http://localhost:" + l.text(port) + "/callback"
	} else if uri := block.get("redirectUri"); uri != nil && a.Callback == "" {
		a.Callback = l.text(uri)
	}
	if a.Callback != "" && !isCallback(a.Callback) {
		l.warn(cmp.Or(block, e.node), "its callback is passed over; give wfmcp.auth.callback, such as http://localhost:8765/callback")
		a.Callback = ""
	}
	if a.Plugin == NoAuth {
		return
	}
	settings := map[string]any{}
	for key, n := range map[string]*node{
		"client_id":         block.first("clientId", "client_id", "CLIENT_ID"),
		"client_secret":     clientSecretIn(block),
		"metadata_url":      block.first("authServerMetadataUrl"),
		"authorization_url": block.first("authorizationUrl"),
		"token_url":         block.first("tokenUrl"),
		"resource":          e.first("oauth_resource"),
	} {
		if n != nil {
			text := l.text(n)
			settings[key] = text
			if key == "client_secret" {
				l.noteSecret(text)
			}
		}
	}
	if n := cmp.Or(block.first("scopes"), e.first("scopes")); n.is(kindList) {
		settings["scopes"] = append([]string{}, l.literals(n)...)
	} else if n != nil {
		settings["scopes"] = strings.Fields(l.text(n))
	}
	if len(settings) > 0 {
		a.Config = withOwnSettings(settings, a.Config)
	}
}

func clientSecretIn(block *node) *node {
	return block.first("clientSecret", "client_secret", "CLIENT_SECRET")
}

// withOwnSettings lays wfmcp.auth.config over what a client's keys say, so that
// adding one setting does not lose the others.
func withOwnSettings(settings map[string]any, config json.RawMessage) json.RawMessage {
	var own map[string]json.RawMessage
	if config != nil && json.Unmarshal(config, &own) != nil {
		return config // the plugin's schema reports it
	}
	if own["client_id"] != nil {
		delete(settings, "client_secret") // it is another client's
	}
	if own["metadata_url"] != nil {
		delete(settings, "authorization_url")
		delete(settings, "token_url")
	}
	for key, value := range own {
		settings[key] = value
	}
	merged, _ := json.Marshal(settings) // strings and valid JSON
	return merged
}
