// Package bearer is the auth plugin that sends a fixed bearer token.
package bearer

import (
	"strings"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/auth"
)

// Setup asks at login for a token that the config does not give.
func Setup(s *auth.Scheme) error {
	var config struct{ Token string }
	err := pdk.Config(&config)
	s.Ask([]auth.Field{{Name: "token", Label: "Token", Secret: true, Value: config.Token}},
		func(_ *auth.Call, v auth.Values) (*auth.Credential, error) {
			token := strings.TrimPrefix(strings.TrimSpace(v["token"]), "Bearer ") // as it is often pasted
			return &auth.Credential{Headers: auth.Values{"Authorization": "Bearer " + token}}, nil
		})
	return err
}
