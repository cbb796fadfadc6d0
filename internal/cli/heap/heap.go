// Package heap gives memory back to the system once a process has gone quiet. Go
// keeps twice what is in use, for as long as nothing new is allocated.
package heap

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	interval = time.Second
	// A process is quiet after so many intervals with less allocated in each: the
	// work of a few hundred calls.
	quietIntervals = 2
	quietBytes     = 1 << 20

	// headroom is allocated and never touched, so it takes no memory, but lets the
	// heap grow by as much more between collections. A broker's own is so small
	// that under load it would be collected a dozen times a second.
	headroom = 4 << 20

	// A collection must promise this share of what is held, and the least amounts.
	worthOneIn      = 5
	leastBytes      = 4 << 20
	leastGoroutines = 16
)

// A reading is the state of the runtime at one moment.
type reading struct {
	allocated  uint64 // so far
	held       uint64 // and not given back
	goroutines uint64
}

func read() reading {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"}, {Name: "/sched/goroutines:goroutines"},
	}
	metrics.Read(samples)
	value := func(i int) uint64 { return samples[i].Value.Uint64() }
	return reading{allocated: value(0), held: value(1) - value(2), goroutines: value(3)}
}

// A gauge tells from readings when a collection is worth its cost.
type gauge struct {
	allocated uint64
	quiet     int
	// The least that was held, and the most goroutines, since the last collection.
	held, goroutines uint64
}

func (g *gauge) due(now reading) bool {
	g.quiet++
	if now.allocated-g.allocated >= quietBytes {
		g.quiet = 0
	}
	g.allocated, g.held, g.goroutines = now.allocated, min(g.held, now.held), max(g.goroutines, now.goroutines)
	grown := now.held-g.held >= max(leastBytes, g.held/worthOneIn)
	// Sessions and connections that end leave garbage, which shows in nothing else.
	ended := g.goroutines-now.goroutines >= max(leastGoroutines, g.goroutines/worthOneIn)
	return g.quiet >= quietIntervals && (grown || ended)
}

func (g *gauge) collected(now reading) {
	*g = gauge{allocated: now.allocated, held: now.held, goroutines: now.goroutines}
}

// Manage sets the heap's headroom aside, and trims the heap until stop. It acts on the whole
// process, so it is only for a command that serves. That calls it first of all: headroom
// made from memory that has been used would have to be cleared, and so be resident.
func Manage() (stop func()) {
	reserved := make([]byte, headroom)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		trim(ctx)
		runtime.KeepAlive(reserved)
	}()
	return cancel
}

func trim(ctx context.Context) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for g := new(gauge); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if g.due(read()) {
			debug.FreeOSMemory()
			g.collected(read())
		}
	}
}
