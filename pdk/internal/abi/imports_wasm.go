//go:build wasip1

package abi

import (
	"fmt"
	"runtime"
	"unsafe"
)

//go:wasmexport wfmcp_abi_v1
func marker() {}

//go:wasmimport extism:host/user http
func HTTP(request, data uint64) uint64

//go:wasmimport extism:host/user state
func State(request, data uint64) uint64

//go:wasmimport extism:host/user file
func File(request, data uint64) uint64

//go:wasmimport extism:host/user block_new
func blockNew(address, length uint64) uint64

//go:wasmimport extism:host/user block_read
func blockRead(offset, address, length uint64)

//go:wasmimport extism:host/env length
func blockLength(offset uint64) uint64

//go:wasmimport extism:host/env free
func blockFree(offset uint64)

//go:wasmimport extism:host/env input_offset
func inputOffset() uint64

//go:wasmimport extism:host/env output_set
func outputSet(offset, length uint64)

//go:wasmimport extism:host/env error_set
func errorSet(offset uint64)

//go:wasmimport extism:host/env config_get
func configGet(key uint64) uint64

//go:wasmimport extism:host/env get_log_level
func logLevel() int32

//go:wasmimport extism:host/env log_debug
func logDebug(text uint64)

//go:wasmimport extism:host/env log_info
func logInfo(text uint64)

//go:wasmimport extism:host/env log_warn
func logWarn(text uint64)

//go:wasmimport extism:host/env log_error
func logError(text uint64)

// address keeps data on the heap, where nothing moves, as a growing stack would.
func address(data []byte) uint64 {
	pinned = unsafe.SliceData(data)
	return uint64(uintptr(unsafe.Pointer(pinned)))
}

var pinned *byte

func NewBlock(data []byte) uint64 {
	if len(data) == 0 {
		return 0
	}
	offset := blockNew(address(data), uint64(len(data)))
	pinned = nil
	runtime.KeepAlive(data)
	return offset
}

// TakeBlock returns a block's bytes, and frees it.
func TakeBlock(offset uint64) []byte {
	if offset == 0 {
		return nil
	}
	data := make([]byte, blockLength(offset))
	blockRead(offset, address(data), uint64(len(data)))
	pinned = nil
	blockFree(offset)
	return data
}

func input() []byte             { return TakeBlock(inputOffset()) }
func setOutput(data []byte)     { outputSet(NewBlock(data), uint64(len(data))) }
func setError(text string)      { errorSet(NewBlock([]byte(text))) }
func Setting(key string) []byte { return TakeBlock(configGet(NewBlock([]byte(key)))) }

func Logf(l Level, format string, args ...any) {
	if int32(l) < logLevel() {
		return
	}
	switch text := NewBlock(fmt.Appendf(nil, format, args...)); l {
	case Debug:
		logDebug(text)
	case Info:
		logInfo(text)
	case Warn:
		logWarn(text)
	default:
		logError(text)
	}
}
