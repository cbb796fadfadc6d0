package events

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

const (
	// flushDelay is how long an event waits for others to share its batch.
	flushDelay = 250 * time.Millisecond
	// maxChunks bounds the events that wait to be rendered, to about 16 MiB of
	// memory. Half as many start a flush early.
	maxChunks = 256
	// closeWait is how long a subscriber that is being closed has to catch up.
	closeWait = 5 * time.Second
)

// Options configures a Bus.
type Options struct {
	// Store keeps the history. Without one, events reach subscribers only.
	Store Store
	// History is how many events to keep; zero is 10,000.
	History int
	// Logger is told when events are lost. It may be nil.
	Logger hclog.Logger
}

// Bus carries events from publishers to the history and to subscribers. Its
// methods may be called concurrently.
type Bus struct {
	log     hclog.Logger
	secrets secrets
	history *Subscription // nil without a store
	writer  historyWriter
	dropped atomic.Uint64
	// heard is false while there is no subscriber, not even the history.
	heard atomic.Bool

	mu      sync.Mutex // held only to copy an event or to swap pending
	pending []*chunk
	lost    int // events that did not fit in pending
	closed  bool
	spare   sync.Pool

	flushing    sync.Mutex // guards subscribers, and keeps batches in order
	subscribers []*Subscription

	first, filling chan struct{} // wake the flusher
	stop, stopped  chan struct{}
	closeOnce      sync.Once
}

// New starts a bus. Close it before its store.
func New(opts Options) *Bus {
	b := &Bus{
		log:     opts.Logger,
		spare:   sync.Pool{New: func() any { return &chunk{data: make([]byte, 0, chunkSize)} }},
		first:   make(chan struct{}, 1),
		filling: make(chan struct{}, 1),
		stop:    make(chan struct{}),
		stopped: make(chan struct{}),
	}
	if b.log == nil {
		b.log = hclog.NewNullLogger()
	}
	if opts.Store != nil {
		keep := cmp.Or(opts.History, historyEvents)
		b.writer = historyWriter{opts.Store, keep, max(keep*eventBytes, minHistoryBytes)}
		b.history = b.Subscribe("history", b.writer.write)
	}
	go b.run()
	return b
}

// Publish records an event. It never waits for the store or a subscriber, keeps
// no reference to the event's fields, and allocates only to encode Details
// and to shorten a long Input.
// After Close it does nothing.
func (b *Bus) Publish(e Event) {
	if !b.heard.Load() {
		return
	}
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	if e.Details != nil {
		var err error
		e.Payload, err = json.Marshal(e.Details)
		if err != nil {
			b.log.Error("an event's details cannot be encoded", "kind", string(e.Kind), "error", err)
		}
	}
	if len(e.Input) > maxInput {
		e.Input, e.InputBytes = redact.Shorten(e.Input, maxInput), len(e.Input)
	}
	b.mu.Lock()
	if n := len(b.pending); n > 0 && b.pending[n-1].fits(&e) {
		b.pending[n-1].add(&e)
	} else if c := b.grow(); c != nil {
		c.add(&e)
	}
	b.mu.Unlock()
}

// grow adds a chunk to pending, or returns nil if the event is to be dropped.
func (b *Bus) grow() *chunk {
	if b.closed {
		return nil
	}
	switch len(b.pending) {
	case 0:
		notify(b.first)
	case maxChunks / 2:
		notify(b.filling)
	case maxChunks:
		b.lost++
		return nil
	}
	c := b.spare.Get().(*chunk)
	b.pending = append(b.pending, c)
	return c
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// run is the flusher. An idle bus has no timer running.
func (b *Bus) run() {
	defer close(b.stopped)
	for {
		select {
		case <-b.first:
		case <-b.stop:
			return
		}
		select {
		case <-time.After(flushDelay):
		case <-b.filling:
		case <-b.stop:
			return
		}
		b.flush()
	}
}

// flush renders what is pending and queues it for the subscribers.
func (b *Bus) flush() {
	b.flushing.Lock()
	defer b.flushing.Unlock()
	b.mu.Lock()
	chunks, lost := b.pending, b.lost
	b.pending, b.lost = make([]*chunk, 0, len(chunks)), 0
	b.mu.Unlock()
	if lost > 0 {
		b.dropped.Add(uint64(lost))
		b.log.Warn("events came faster than they could be recorded", "dropped", lost)
	}

	if len(chunks) > 0 && len(b.subscribers) > 0 {
		wanted, skipped := chunks, 0
		if len(b.subscribers) == 1 && b.subscribers[0] == b.history {
			wanted, skipped = b.writer.worthStoring(chunks)
		}
		batch := newRenderer(b.secrets.matcher()).batch(wanted)
		batch.Dropped = skipped
		for _, s := range b.subscribers {
			s.push(batch, lost)
		}
	}
	for _, c := range chunks {
		c.data, c.count = c.data[:0], 0
		b.spare.Put(c)
	}
}

// Flush returns when the history has been given everything that was published
// before the call, so that a reader in this process need not wait for it.
func (b *Bus) Flush(ctx context.Context) error {
	b.flush()
	if b.history == nil {
		return nil
	}
	return b.history.drained(ctx)
}

// SetSecrets names the credentials that owner (a connection, say) holds now.
// They are removed from events wherever they appear, as are, for ten more
// minutes, those that they replace. Values under six bytes are ignored.
func (b *Bus) SetSecrets(owner string, values ...string) { b.secrets.set(owner, values) }

// KnownSecrets returns what finds the present credentials in a text, or nil while there are none.
func (b *Bus) KnownSecrets() redact.Known {
	if known := b.secrets.matcher(); len(known.byStart) > 0 {
		return known.matches
	}
	return nil
}

// SecretFinder returns a function that reports where a text holds the credentials
// that are known now.
func (b *Bus) SecretFinder() func(text []byte, found func(start, end int)) {
	known := b.secrets.matcher()
	return func(text []byte, found func(start, end int)) { known.find(text, false, found) }
}

// Dropped counts the events that the bus could not record, or not store. It
// leaves out those that the history's bounds discarded.
func (b *Bus) Dropped() uint64 {
	if b.history == nil {
		return b.dropped.Load()
	}
	return b.dropped.Load() + b.history.Dropped()
}

// Close delivers what is pending and closes every subscription.
func (b *Bus) Close() {
	b.closeOnce.Do(func() {
		b.mu.Lock()
		b.closed = true
		b.mu.Unlock()
		close(b.stop)
		<-b.stopped
		b.flush()

		b.flushing.Lock()
		subscribers := slices.Clone(b.subscribers)
		b.flushing.Unlock()
		var closing sync.WaitGroup
		for _, s := range subscribers {
			closing.Go(s.Close)
		}
		closing.Wait()
	})
}
