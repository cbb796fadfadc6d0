// Package standard is the wrapper plugin "default", which every tool gets unless
// the config names another. It changes nothing of what the kit does by itself.
package standard

import "github.com/wfmcp/wfmcp/pdk/wrapper"

// Setup leaves the wrapper as it is.
func Setup(*wrapper.Wrapper) error { return nil }
