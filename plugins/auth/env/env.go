// Package env is the auth plugin that sets variables of a child process.
package env

import "github.com/wfmcp/wfmcp/pdk/auth"

// Setup asks at login for each value that the config leaves empty.
func Setup(s *auth.Scheme) error {
	fields, err := auth.FieldsOf("env")
	s.Ask(fields, func(_ *auth.Call, values auth.Values) (*auth.Credential, error) {
		return &auth.Credential{Env: values}, nil
	})
	return err
}
