// Command sink is the module that holds the first-party sinks.
package main

import (
	"github.com/wfmcp/wfmcp/pdk/sink"
	"github.com/wfmcp/wfmcp/plugins/sink/file"
	"github.com/wfmcp/wfmcp/plugins/sink/webhook"
)

func init() {
	sink.Register("file", file.Setup)
	sink.Register("webhook", webhook.Setup)
}

// main never runs: the host calls the exports.
func main() {}
