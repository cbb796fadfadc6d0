//go:build linux

package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
)

// heapSlack is for what the runtime keeps of a peak, such as the records of
// goroutines and the tables of maps.
const heapSlack = 2 << 20

// A usage is what the process holds. The upstreams are other processes, and the
// clients are gone when it is taken.
type usage struct {
	goroutines            int
	descriptors, children []string
	heap                  uint64
}

func measure() (u usage) {
	runtime.GC()
	runtime.GC() // the second empties each sync.Pool
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	u.goroutines, u.heap = runtime.NumGoroutine(), memory.HeapAlloc
	paths, _ := filepath.Glob("/proc/self/fd/*") // fails only on a bad pattern
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil {
			u.descriptors = append(u.descriptors, target)
		}
	}
	paths, _ = filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // it may have ended
		if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > 1 && fields[1] == strconv.Itoa(os.Getpid()) {
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline")) // a zombie has none
			u.children = append(u.children, fmt.Sprintf("%.200q", command))
		}
	}
	return u
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d children, %.1f MiB of live heap", u.goroutines, len(u.descriptors), len(u.children), mebibytes(u.heap))
}

func mebibytes(n uint64) float64 { return float64(n) / (1 << 20) }

// excess shows what is held beyond an earlier usage, or returns "".
func (u usage) excess(before usage, slack uint64) string {
	var text strings.Builder
	if u.goroutines > before.goroutines {
		_ = pprof.Lookup("goroutine").WriteTo(&text, 1) // to memory
	}
	if len(u.descriptors) > len(before.descriptors) {
		fmt.Fprintf(&text, "descriptors: %v\nwere: %v\n", u.descriptors, before.descriptors)
	}
	if len(u.children) > len(before.children) {
		fmt.Fprintf(&text, "children: %v\n", u.children)
	}
	if u.heap > before.heap+slack {
		text.WriteString("the heap has grown; -soak.heap writes its profile\n")
	}
	return text.String()
}
