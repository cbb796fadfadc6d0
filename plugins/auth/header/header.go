// Package header is the auth plugin that sets headers of each request.
package header

import "github.com/wfmcp/wfmcp/pdk/auth"

// Setup asks at login for each value that the config leaves empty.
func Setup(s *auth.Scheme) error {
	fields, err := auth.FieldsOf("headers")
	s.Ask(fields, func(_ *auth.Call, values auth.Values) (*auth.Credential, error) {
		return &auth.Credential{Headers: values}, nil
	})
	return err
}
