//go:build wasip1

// Command core is the module that holds the small first-party plugins, so that
// one compilation serves them all.
package main

import (
	"errors"

	"github.com/wfmcp/wfmcp/pdk/transport"
	"github.com/wfmcp/wfmcp/plugins/transport/http"
	"github.com/wfmcp/wfmcp/plugins/transport/sse"
	"github.com/wfmcp/wfmcp/plugins/transport/stdio"
	"github.com/wfmcp/wfmcp/plugins/transport/websocket"
)

// main never runs: the host calls the exports.
func main() {}

func open(s *transport.Session) (transport.Handler, error) {
	switch name := s.Plugin(); name {
	case "stdio":
		return stdio.Open(s)
	case "http":
		return http.Open(s)
	case "sse":
		return sse.Open(s)
	case "websocket":
		return websocket.Open(s)
	default:
		return nil, errors.New("this module holds no transport named " + name)
	}
}

//go:wasmexport wfmcp_abi_v1
func abi() {}

//go:wasmexport wfmcp_transport
func serveTransport() int32 {
	transport.Serve(open)
	return 0
}
