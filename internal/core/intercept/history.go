package intercept

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/wfmcp/wfmcp/internal/platform/wildcard"
)

const (
	// saveInterval is how often a result that keeps coming is stored anew.
	saveInterval = 5 * time.Minute
	// crashTime is how long the storage keeps the results of a client whose broker
	// ended before it could say that the client had left.
	crashTime      = 24 * time.Hour
	storageTimeout = 5 * time.Second
	loadInterval   = time.Second
	// maxDeparted bounds a principal's results of clients that have left. Further ones
	// count for all its clients.
	maxDeparted = 1024
)

// Storage keeps one principal's facts across processes, each as a key.
type Storage interface {
	Keys(ctx context.Context, prefix string) ([]string, error)
	Put(ctx context.Context, key string, value []byte) error
	Delete(ctx context.Context, key string) error
}

// A fact says that a client has had a result from a connection.
type fact struct {
	Connection string `json:"connection"`
	// Client and Label are the client's id and label. They are empty for a fact of the whole principal.
	Client string `json:"client,omitempty"`
	Label  string `json:"label,omitempty"`
	// Process is the broker's, until the client has left.
	Process int       `json:"process,omitempty"`
	First   time.Time `json:"first"`
	Expires time.Time `json:"expires"`
}

// A result is a fact of a client that is connected.
type result struct {
	fact
	savedKey string
	nextSave time.Time
}

// noteResult remembers that the client has had a result, and reports whether save is due.
func (c *caller) noteResult(connection string) bool {
	now := time.Now()
	c.clients.mu.Lock()
	defer c.clients.mu.Unlock()
	r := c.client.results[connection]
	if r == nil {
		r = &result{fact: fact{Connection: connection, Client: c.client.id, Label: c.client.label, First: now}}
		c.client.results[connection] = r
	}
	r.Expires, c.principal.lastUsed = now.Add(memoryTime), now
	return now.After(r.nextSave)
}

// save stores what noteResult has remembered. If that fails, this process still knows.
func (c *caller) save(connection string) {
	cs := c.clients
	c.client.saving.Lock()
	defer c.client.saving.Unlock()
	cs.mu.Lock()
	r := c.client.results[connection]
	if time.Now().Before(r.nextSave) || c.principal.connected[c.client.program] != c.client {
		cs.mu.Unlock()
		return // another call has done it, or the client has left
	}
	f, old, mustTidy := r.fact, r.savedKey, time.Since(c.principal.loadedAt) > memoryTime
	cs.mu.Unlock()
	f.Expires = f.Expires.Add(saveInterval)
	if c.client.program != nil {
		f.Process, f.Expires = os.Getpid(), time.Now().Add(crashTime)
	}
	key := cs.store(c.principal, f, old)
	cs.mu.Lock()
	r.savedKey, r.nextSave = key, time.Now().Add(saveInterval)
	cs.mu.Unlock()
	if mustTidy {
		_ = c.load(context.Background()) // only to remove what has expired
	}
}

// store puts a fact in the place of an old key, and returns the key that is stored now.
func (cs *clients) store(p *principal, f fact, old string) string {
	ctx, cancel := context.WithTimeout(context.Background(), storageTimeout)
	defer cancel()
	storage := cs.storage(p.name)
	key, _ := json.Marshal(f) // all its fields can be
	if err := storage.Put(ctx, string(key), []byte{1}); err != nil {
		cs.log.Warn("cannot store that a client has had a result, so other processes will not know", "result_of", f.Connection, "error", err)
		return old
	}
	if old != "" && old != string(key) {
		_ = storage.Delete(ctx, old) // it expires too
	}
	return string(key)
}

// leave keeps a client's results for the time in which it may connect again.
func (cs *clients) leave(p *principal, c *client) {
	c.saving.Lock()
	defer c.saving.Unlock()
	cs.mu.Lock()
	if cs.closed || p.connected[c.program] != c {
		cs.mu.Unlock()
		return
	}
	delete(p.connected, c.program)
	p.lastUsed = time.Now()
	var left []result
	for _, r := range c.results {
		r.Expires = p.lastUsed.Add(memoryTime)
		p.addDeparted(r.fact)
		left = append(left, *r)
	}
	cs.leaving.Add(1)
	defer cs.leaving.Done()
	cs.mu.Unlock()
	for _, r := range left {
		cs.store(p, r.fact, r.savedKey)
	}
	if left != nil {
		_ = (&caller{clients: cs, principal: p}).load(context.Background()) // only to merge them with earlier ones
	}
}

func (p *principal) addDeparted(f fact) {
	if len(p.departed) >= maxDeparted {
		f.Client, f.Label = "", ""
	}
	i := slices.IndexFunc(p.departed, func(other fact) bool { return other.Label == f.Label && other.Connection == f.Connection })
	if i < 0 {
		p.departed = append(p.departed, f)
		return
	}
	p.departed[i].Expires = f.Expires
	if f.First.Before(p.departed[i].First) {
		p.departed[i].First = f.First
	}
}

// load reads the principal's stored facts. It removes those that have expired, and merges
// those of clients that have left, so that the storage does not grow with each that comes.
func (c *caller) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	cs, began := c.clients, time.Now()
	storage := cs.storage(c.principal.name)
	keys, err := storage.Keys(ctx, "")
	if err != nil {
		return fmt.Errorf("cannot read what the client has had results from: %w", err)
	}
	var facts []fact
	departed := map[[2]string]map[string]fact{} // by label and connection, and then by key
	for _, key := range keys {
		var f fact
		if json.Unmarshal([]byte(key), &f) != nil || began.After(f.Expires) {
			_ = storage.Delete(ctx, key) // the next load tries again
			continue
		}
		if f.Process == 0 {
			group := [2]string{f.Label, f.Connection}
			if departed[group] == nil {
				departed[group] = map[string]fact{}
			}
			departed[group][key] = f
			continue
		}
		// Whether a client of another machine is still connected cannot be told.
		if cs.shared || !isRunning(f.Process) {
			f.Process = 0
		}
		facts = append(facts, f)
	}
	for _, group := range departed {
		facts = append(facts, merge(ctx, storage, group))
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if !began.Before(c.principal.loadedAt) {
		c.principal.stored, c.principal.loadedAt = facts, began
	}
	return nil
}

// merge puts one fact in the place of several that count for the same clients. It is
// stored before they are deleted, and is the same in every process, so that none is lost
// when two merge at once.
func merge(ctx context.Context, storage Storage, byKey map[string]fact) fact {
	keys := slices.Sorted(maps.Keys(byKey))
	merged := byKey[keys[0]]
	if len(keys) == 1 {
		return merged
	}
	for _, f := range byKey {
		if f.First.Before(merged.First) {
			merged.First = f.First
		}
		if f.Expires.After(merged.Expires) {
			merged.Expires = f.Expires
		}
	}
	kept, _ := json.Marshal(merged) // all its fields can be
	if storage.Put(ctx, string(kept), []byte{1}) != nil {
		return merged // the next load tries again
	}
	for _, key := range keys {
		if key != string(kept) {
			_ = storage.Delete(ctx, key) // as above
		}
	}
	return merged
}

// isRunning reports whether another process of that id exists.
func isRunning(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil || pid == os.Getpid() {
		return false
	}
	defer func() { _ = process.Release() }()
	return runtime.GOOS == "windows" || !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// isLoaded reports whether a call can go by the stored facts that are in memory. A
// client's own calls all come to this process, so a burst of them need not read the
// storage again. The call before any other caller's may have gone elsewhere.
func (cs *clients) isLoaded(p *principal, c *client, now time.Time) bool {
	return !cs.shared && c.program != nil && !p.loadedAt.Before(c.firstSeen) && now.Sub(p.loadedAt) < loadInterval
}

// HistoryInMemory makes a caller an interceptor.Caller.
func (c *caller) HistoryInMemory() bool { return c.loaded }

// HadResult makes a caller an interceptor.Caller.
func (c *caller) HadResult(ctx context.Context, pattern string) (bool, error) {
	if !c.loaded {
		if err := c.load(ctx); err != nil {
			return false, err
		}
		c.loaded = true
	}
	now := time.Now()
	c.clients.mu.Lock()
	defer c.clients.mu.Unlock()
	connected := func(id string) bool {
		for _, other := range c.principal.connected {
			if other.id == id && id != "" {
				return true
			}
		}
		return false
	}
	for _, other := range c.principal.connected {
		// An HTTP client that holds no stream may have left without saying so.
		mayHaveLeft := other.program != nil && (other.program.Ended() || other.program.Away.Load())
		for _, r := range other.results {
			current := other.program != nil || now.Before(r.Expires)
			if current && wildcard.MatchID(pattern, r.Connection) && c.client.inherits(r.fact, mayHaveLeft) {
				return true, nil
			}
		}
	}
	for _, facts := range [][]fact{c.principal.departed, c.principal.stored} {
		for _, f := range facts {
			if now.Before(f.Expires) && wildcard.MatchID(pattern, f.Connection) && c.client.inherits(f, f.Process == 0) && !connected(f.Client) {
				return true, nil
			}
		}
	}
	return false, nil
}

// inherits reports whether a fact counts for a client. Where either has no program,
// nothing tells them apart. Otherwise the fact is its own, or that of a client which
// it may be the return of.
func (c *client) inherits(f fact, mayHaveLeft bool) bool {
	if c.program == nil || f.Client == "" || f.Client == c.id {
		return true
	}
	return mayHaveLeft && f.Label == c.label && !f.First.After(c.firstSeen)
}
