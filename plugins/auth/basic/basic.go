// Package basic is the auth plugin for HTTP Basic authentication (RFC 7617).
package basic

import (
	"encoding/base64"
	"errors"
	"strings"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/auth"
)

// Setup asks at login for what the config does not give.
func Setup(s *auth.Scheme) error {
	var config struct {
		Username string
		// An empty one is a choice, as for services that take a key as the name.
		Password *string
	}
	err := pdk.Config(&config)
	password := auth.Field{Name: "password", Label: "Password", Secret: true, Optional: config.Username == "" || config.Password != nil}
	if config.Password != nil {
		password.Value = *config.Password
	}
	s.Ask([]auth.Field{{Name: "username", Label: "User name", Value: config.Username}, password},
		func(_ *auth.Call, v auth.Values) (*auth.Credential, error) {
			if strings.Contains(v["username"], ":") {
				return nil, errors.New("a user name cannot hold a colon")
			}
			pair := base64.StdEncoding.EncodeToString([]byte(v["username"] + ":" + v["password"]))
			return &auth.Credential{Headers: auth.Values{"Authorization": "Basic " + pair}}, nil
		})
	return err
}
