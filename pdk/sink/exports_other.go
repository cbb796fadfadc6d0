//go:build !wasip1

package sink

// Outside WebAssembly there is no host, and no export to call write.
var _ = write

func hostBatch(uint64) uint64     { return 0 }
func hostHMAC(_, _ uint64) uint64 { return 0 }
