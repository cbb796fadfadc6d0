package calls

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/klauspost/compress/s2"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/platform/redact"
	"github.com/wfmcp/wfmcp/internal/platform/store"
)

const (
	// flushDelay is how long a record waits for others to share its transaction.
	flushDelay = 250 * time.Millisecond
	// After a flush of busyBytes or more the next waits for busyFlushDelay, since a
	// transaction costs as much as hundreds of records.
	busyBytes, busyFlushDelay = 32 << 10, time.Second
	// batchSize is where a batch is closed. A reader decodes a whole one to get at a record.
	batchSize = 60 << 10
	// maxPending bounds the bytes that wait to be stored. crowdedBytes start a flush early.
	maxPending, crowdedBytes = 16 << 20, 1 << 20
	// closeWait is how long the last records have to be stored.
	closeWait = 5 * time.Second
	// expiryInterval is how often a process that writes nothing removes old records.
	expiryInterval = time.Hour
	// A record has this many verdicts at most, each with a reason of this many bytes.
	maxVerdicts, maxReason = 64, 1 << 10
)

// Options are the parts and settings of a Recorder.
type Options struct {
	Store  *store.Store
	Cipher events.Cipher
	Keep   store.CallRetention
	// KnownSecrets, if set, returns what finds the broker's present credentials, or nil.
	KnownSecrets func() redact.Known
	Log          hclog.Logger
}

// A Recorder stores records and finds them. Its methods may be called concurrently.
type Recorder struct {
	options Options

	mu      sync.Mutex // held only to copy a record or to swap pending
	pending [][]byte   // batches of packed records, of which the last is open
	size    int
	lost    int // records that did not fit in pending
	dropped uint64
	closed  bool
	spare   sync.Pool

	first, filling chan struct{} // wake the writer
	flushes        chan chan struct{}
	stop, stopped  chan struct{}
	cancel         context.CancelFunc

	// These are the writer's own, and keep it from repeating a warning.
	failing, keyless bool
	// lastBusy is when it last found busyBytes to write.
	lastBusy time.Time
}

// New starts a recorder. Close it before its store.
func New(options Options) *Recorder {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Recorder{
		options: options, cancel: cancel,
		spare: sync.Pool{New: func() any { return new(make([]byte, 0, batchSize+4<<10)) }},
		first: make(chan struct{}, 1), filling: make(chan struct{}, 1), flushes: make(chan chan struct{}),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	go r.run(ctx)
	return r
}

// Config returns the store's name for the config whose calls this recorder adds.
func (r *Recorder) Config() string { return r.options.Keep.Config }

// Add records a call, whose arguments and result must be within MaxPayload. It never
// waits for the store, and keeps no reference to the record's fields.
func (r *Recorder) Add(record *Record) {
	record.Config = r.Config()
	var room [256]byte
	verdicts := r.appendVerdicts(room[:0], record.Verdicts)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.size >= maxPending {
		r.lost++
		return
	}
	if len(r.pending) == 0 {
		notify(r.first)
	}
	if len(r.pending) == 0 || len(r.pending[len(r.pending)-1]) >= batchSize {
		r.pending = append(r.pending, (*r.spare.Get().(*[]byte))[:0])
		if r.size >= crowdedBytes {
			notify(r.filling)
		}
	}
	open := &r.pending[len(r.pending)-1]
	before := len(*open)
	*open = appendRecord(*open, record, verdicts)
	r.size += len(*open) - before
}

// appendVerdicts writes them as JSON. json.Marshal would add a twentieth to an intercepted call.
func (r *Recorder) appendVerdicts(b []byte, verdicts []Verdict) []byte {
	if len(verdicts) == 0 {
		return b
	}
	b = append(b, '[')
	for _, v := range verdicts[:min(len(verdicts), maxVerdicts)] {
		if len(v.Reason) > maxReason {
			v.Reason = r.newRedactor().text(v.Reason[:maxReason], true)
		}
		b = wire.AppendQuote(append(b, `{"interceptor":`...), v.Interceptor)
		b = wire.AppendQuote(append(b, `,"stage":`...), v.Stage)
		b = wire.AppendQuote(append(b, `,"verdict":`...), v.Verdict)
		b = wire.AppendQuote(append(b, `,"reason":`...), v.Reason)
		b = append(b, "},"...)
	}
	b[len(b)-1] = ']'
	return b
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// run is the writer.
func (r *Recorder) run(ctx context.Context) {
	defer close(r.stopped)
	expiry := time.NewTicker(expiryInterval)
	defer expiry.Stop()
	var due <-chan time.Time
	for {
		select {
		case <-r.first:
			due = time.After(r.delay())
		case <-due:
			r.write(ctx)
		case <-r.filling:
			r.write(ctx)
		case done := <-r.flushes:
			r.write(ctx)
			close(done)
		case <-expiry.C:
			r.report(r.options.Store.ExpireCalls(ctx, r.options.Keep))
		case <-r.stop:
			r.write(ctx)
			return
		}
	}
}

func (r *Recorder) delay() time.Duration {
	if time.Since(r.lastBusy) < flushDelay {
		return busyFlushDelay
	}
	return flushDelay
}

// write stores what is pending.
func (r *Recorder) write(ctx context.Context) {
	r.mu.Lock()
	pending, lost := r.pending, r.lost
	if r.size >= busyBytes {
		r.lastBusy = time.Now()
	}
	r.pending, r.size, r.lost = nil, 0, 0
	r.mu.Unlock()
	if lost > 0 {
		r.options.Log.Warn("calls came faster than their records could be stored", "dropped", lost)
	}
	if len(pending) > 0 {
		redactor := r.newRedactor()
		batches := make([]store.CallBatch, len(pending))
		for i, records := range pending {
			batches[i] = r.seal(ctx, records, redactor)
			r.spare.Put(&records)
		}
		err := r.options.Store.AppendCalls(ctx, batches, r.options.Keep)
		r.report(err)
		if err != nil {
			for _, batch := range batches {
				lost += batch.Count
			}
		}
	}
	r.mu.Lock()
	r.dropped += uint64(lost)
	r.mu.Unlock()
}

func (r *Recorder) report(err error) {
	if err != nil && !r.failing {
		r.options.Log.Warn("the records of calls cannot be stored", "error", err)
	}
	r.failing = err != nil
}

// seal makes packed records ready for the store.
func (r *Recorder) seal(ctx context.Context, records []byte, redactor *redactor) store.CallBatch {
	var summary summary
	records = edit(records, func(p *packed) bool {
		summary.add(p)
		return redactor.removeKnown(p)
	})
	batch := summary.batch()
	err := store.Persist(ctx, func() (err error) {
		batch.Data, err = r.options.Cipher.Encrypt(ctx, store.CallsRecord, compress(records))
		return err
	})
	if err != nil {
		if !r.keyless && ctx.Err() == nil {
			r.options.Log.Warn("the records of calls leave out arguments and errors, since there is no key", "error", err)
		}
		records = edit(records, func(p *packed) bool {
			removeDetails(p)
			return true
		})
		batch.Data = append([]byte(store.PublicPrefix), compress(records)...)
	}
	r.keyless = err != nil
	return batch
}

func compress(records []byte) []byte {
	return s2.Encode(nil, records) //nolint:staticcheck // its successor would be another module, for a format that is stable
}

// edit shows each record that Add has packed to change, and returns them anew if that changed any.
func edit(records []byte, change func(*packed) bool) []byte {
	var p packed
	var edited []byte
	done := 0 // records[:done] is in edited
	for at := 0; at < len(records); {
		record, _, _ := splitRecord(records[at:]) // they have not left this process
		_ = p.read(record)
		if change(&p) {
			edited = p.appendTo(append(edited, records[done:at]...))
			done = at + len(record)
		}
		at += len(record)
	}
	if done == 0 {
		return records
	}
	return append(edited, records[done:]...)
}

// A summary is what the store must know of a batch that it cannot read.
type summary struct {
	count                    int
	began, firstEnd, lastEnd uint64
	subjects                 map[string]store.CallSubject
	key                      []byte
}

// unlistedTool stands in a subject for any name that its server has not listed. Such a
// name is the caller's word, and may be neither stored in clear nor counted on to be few.
const unlistedTool = "?"

func (s *summary) add(p *packed) {
	ended := p.numbers[atTime]
	began := ended - min(p.numbers[atDuration], ended)
	if s.count == 0 {
		s.began, s.firstEnd, s.subjects = began, ended, map[string]store.CallSubject{}
	}
	s.count++
	s.began, s.firstEnd, s.lastEnd = min(s.began, began), min(s.firstEnd, ended), max(s.lastEnd, ended)

	tool := p.tool()
	if len(tool) > 0 && (!p.has(isListed) || len(tool) > maxWord) {
		tool = []byte(unlistedTool)
	}
	s.key = appendText(appendText(appendText(appendText(s.key[:0], p.texts[atConnection]), tool), p.texts[atPrincipal]), p.texts[atOutcome])
	if _, known := s.subjects[string(s.key)]; !known {
		s.subjects[string(s.key)] = store.CallSubject{
			Connection: string(p.texts[atConnection]), Tool: string(tool), Principal: string(p.texts[atPrincipal]), Failed: isFailure(string(p.texts[atOutcome])),
		}
	}
}

// tool returns the name of the tool that was called, or nil if it was something else.
func (p *packed) tool() []byte {
	if string(p.texts[atMethod]) != "tools/call" {
		return nil
	}
	return p.texts[atName]
}

func (s *summary) batch() store.CallBatch {
	at := func(micros uint64) time.Time { return time.UnixMicro(int64(micros)) }
	// The start is known only to the microsecond, and must not look later than its id says.
	batch := store.CallBatch{Count: s.count, Began: at(s.began).Add(-time.Millisecond), FirstEnd: at(s.firstEnd), LastEnd: at(s.lastEnd)}
	for _, subject := range s.subjects {
		batch.Subjects = append(batch.Subjects, subject)
	}
	return batch
}

// Flush returns when what was added before the call has been stored or dropped.
func (r *Recorder) Flush(ctx context.Context) error {
	done := make(chan struct{})
	select {
	case r.flushes <- done:
	case <-r.stopped:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Dropped counts the records that could not be stored.
func (r *Recorder) Dropped() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dropped + uint64(r.lost)
}

// Close stores what is pending. It is called once.
func (r *Recorder) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	close(r.stop)
	defer r.cancel()
	defer time.AfterFunc(closeWait, r.cancel).Stop()
	<-r.stopped
}
