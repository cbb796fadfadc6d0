//go:build wasip1

package sink

import "github.com/wfmcp/wfmcp/pdk/internal/abi"

//go:wasmexport wfmcp_sink_write
func exportWrite() int32 { return abi.Serve(write) }

//go:wasmimport extism:host/user sink_batch
func hostBatch(format uint64) uint64

//go:wasmimport extism:host/user sink_hmac
func hostHMAC(request, data uint64) uint64
