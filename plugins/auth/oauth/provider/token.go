package provider

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/auth"
)

// The ways in which a client proves who it is.
const (
	None  = "none"
	Basic = "client_secret_basic"
	Post  = "client_secret_post"
)

// A Client is wfmcp as one provider knows it (RFC 7591).
type Client struct {
	ID     string `json:"client_id"`
	Secret string `json:"client_secret,omitempty"`
	Method string `json:"token_endpoint_auth_method,omitempty"`
}

// A Denial is a provider's refusal (RFC 6749, section 5.2).
type Denial struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

func (d *Denial) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the provider answered %.80q %.300q", d.Code, d.Description), ` ""`)
}

// Denied returns the code of a Denial, and "" for any other error.
func Denied(err error) string {
	if d, ok := errors.AsType[*Denial](err); ok {
		return d.Code
	}
	return ""
}

// secretMethod returns how the server takes a client's secret.
func (s Server) secretMethod() string {
	if slices.Contains(s.AuthMethods, Post) && !slices.Contains(s.AuthMethods, Basic) {
		return Post
	}
	return Basic
}

// Register makes a client that the provider has not heard of.
func (p *Provider) Register(redirectURI string, grants, scopes []string) (c Client, _ error) {
	method, kind := None, "web"
	if !slices.Contains(p.Server.AuthMethods, None) && p.Server.AuthMethods != nil {
		method = p.Server.secretMethod()
	}
	if Loopback(redirectURI) {
		kind = "native"
	}
	metadata := map[string]any{
		"client_name": "wfmcp", "application_type": kind, "redirect_uris": []string{redirectURI},
		"grant_types": grants, "response_types": []string{"code"}, "token_endpoint_auth_method": method,
	}
	if len(scopes) > 0 {
		metadata["scope"] = strings.Join(scopes, " ")
	}
	body, _ := json.Marshal(metadata) // strings only
	err := send(p.Server.Register, pdk.Header{"Content-Type": {"application/json"}}, body, &c, nil)
	if err == nil && c.ID == "" {
		err = errors.New("the provider gave no client_id")
	}
	if c.Method == "" && method != None {
		c.Method = method
	}
	return c, err
}

// Post sends a form in the client's name, and decodes the answer unless out is nil.
func (p *Provider) Post(endpoint string, c Client, form url.Values, out any) error {
	header := pdk.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	pair := base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(c.ID) + ":" + url.QueryEscape(c.Secret)))
	switch method := cmp.Or(c.Method, p.Server.secretMethod()); {
	case c.Secret == "" || method == None:
		form.Set("client_id", c.ID)
	case method == Post:
		form.Set("client_id", c.ID)
		form.Set("client_secret", c.Secret)
	default:
		header.Set("Authorization", "Basic "+pair)
	}
	secrets := []string{pair, c.Secret}
	for _, name := range []string{"refresh_token", "token", "code", "code_verifier", "device_code"} {
		secrets = append(secrets, form.Get(name), url.QueryEscape(form.Get(name)))
	}
	return send(endpoint, header, []byte(form.Encode()), out, secrets)
}

// send quotes no body, and takes the secrets out of a denial, which may echo them.
func send(endpoint string, header pdk.Header, body []byte, out any, secrets []string) error {
	header.Set("Accept", "application/json")
	response, err := pdk.Do(pdk.Request{Method: "POST", URL: endpoint, Header: header, Body: body, Timeout: timeout})
	if err != nil {
		return err
	}
	// Some providers deny with a 200. A server in trouble denies nothing.
	d := new(Denial)
	if json.Unmarshal(response.Body, d) == nil && d.Code != "" && response.Status < 500 && response.Status != 429 {
		for _, secret := range secrets {
			if secret != "" {
				d.Description = strings.ReplaceAll(d.Description, secret, "[redacted]")
			}
		}
		return d
	}
	if response.Status/100 != 2 {
		return fmt.Errorf("%.200s answered HTTP %d", endpoint, response.Status)
	}
	if out != nil && json.Unmarshal(response.Body, out) != nil {
		return fmt.Errorf("%.200s did not answer with the JSON that OAuth prescribes", endpoint)
	}
	return nil
}

// A Token is a token endpoint's answer (RFC 6749, section 5.1).
type Token struct {
	Access  string `json:"access_token"`
	Type    string `json:"token_type,omitempty"`
	Refresh string `json:"refresh_token,omitempty"`
	ID      string `json:"id_token,omitempty"`
	// Some providers quote the number.
	Seconds json.Number `json:"expires_in,omitempty"`
	Issued  time.Time   `json:"wfmcp_issued,omitzero"`
}

// Token asks for a token to this provider's resource.
func (p *Provider) Token(c Client, form url.Values) (t Token, _ error) {
	if p.Resource != "" {
		form.Set("resource", p.Resource)
	}
	asked := time.Now()
	err := p.Post(p.Server.Token, c, form, &t)
	switch t.Issued = asked; {
	case err != nil:
	case t.Access == "":
		err = errors.New("the provider gave no access token")
	case strings.EqualFold(t.Type, "DPoP"):
		err = errors.New("the provider gave a DPoP token, and this plugin sends only bearer tokens")
	}
	return t, err
}

// Expires is zero where the provider has not said.
func (t Token) Expires() time.Time {
	const century = 100 * 365 * 24 * 3600
	if seconds, _ := t.Seconds.Float64(); seconds > 0 && seconds < century {
		return t.Issued.Add(time.Duration(seconds * float64(time.Second)))
	}
	return time.Time{}
}

// Credential returns the token as the host attaches it.
func (t Token) Credential(c Client) *auth.Credential {
	return &auth.Credential{
		Headers: auth.Values{"Authorization": "Bearer " + t.Access}, Expires: t.Expires(), Secrets: []string{t.Refresh, c.Secret},
	}
}

// Subject returns whom the token is for, if it says. It is not verified: it came
// straight from the provider, and decides only whether sessions are kept.
func (t Token) Subject() string {
	for _, token := range []string{t.ID, t.Access} {
		var claims struct{ Sub string }
		if parts := strings.Split(token, "."); len(parts) == 3 {
			if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil && json.Unmarshal(payload, &claims) == nil && claims.Sub != "" {
				return claims.Sub
			}
		}
	}
	return ""
}
