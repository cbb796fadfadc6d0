// Command wrappers is the module that holds the first-party wrapper plugins.
package main

import (
	"github.com/wfmcp/wfmcp/pdk/wrapper"
	"github.com/wfmcp/wfmcp/plugins/wrapper/custom"
	"github.com/wfmcp/wfmcp/plugins/wrapper/standard"
)

func init() {
	wrapper.Register("default", standard.Setup)
	wrapper.Register("custom", custom.Setup)
}

// main never runs: the host calls the exports.
func main() {}
