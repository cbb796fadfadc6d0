package egress

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minSecret keeps values such as "true" from being cut out of ordinary words.
const minSecret = 6

// Scrub removes the connection's headers, userinfo and query from a text. An
// error needs it where it quotes a server, which may echo what it was sent.
func (c *Client) Scrub(text string) string { return c.secrets.Replace(text) }

func secrets(u *url.URL, header http.Header) *strings.Replacer {
	password, _ := u.User.Password()
	found := []string{u.RawQuery, u.User.Username(), password}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		_, value, _ := strings.Cut(pair, "=")
		plain, _ := url.QueryUnescape(value) // the raw form stands for one that does not decode
		found = append(found, value, plain)
	}
	for name, values := range header {
		if name != "Host" && name != "Accept" && name != "Content-Type" {
			_, token, _ := strings.Cut(values[0], " ")
			found = append(found, values[0], token)
		}
	}
	// The replacer prefers earlier pairs, and one secret may start with another.
	slices.SortFunc(found, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range found {
		if len(secret) >= minSecret {
			pairs = append(pairs, secret, "[redacted]")
		}
	}
	if u.RawQuery != "" {
		pairs = append(pairs, "?"+u.RawQuery, "?[redacted]")
	}
	return strings.NewReplacer(pairs...)
}
