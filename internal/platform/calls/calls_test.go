package calls

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/platform/redact"
	"github.com/wfmcp/wfmcp/internal/platform/store"
	"github.com/wfmcp/wfmcp/internal/platform/vault"
	"github.com/wfmcp/wfmcp/internal/testing/pgtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func admin() Viewer { return Viewer{Admin: true} }

func keepAll() store.CallRetention {
	return store.CallRetention{Config: "a", Age: 1000 * time.Hour, Bytes: 1 << 40}
}

type fixture struct {
	testing.TB
	*Recorder
	ids *IDs
	bus *events.Bus
}

func openSQLite(t testing.TB) *store.Store {
	s := must(store.Open(t.Context(), t.TempDir()))
	t.Cleanup(func() { s.Close() })
	return s
}

func newFixture(t testing.TB, s *store.Store, keep store.CallRetention) fixture {
	t.Setenv(vault.KeyVariable, strings.Repeat("k", 32))
	bus := events.New(events.Options{})
	t.Cleanup(bus.Close)
	r := New(Options{Store: s, Cipher: vault.New(s, t.TempDir()), Keep: keep, KnownSecrets: bus.KnownSecrets, Log: hclog.NewNullLogger()})
	t.Cleanup(r.Close)
	return fixture{t, r, NewIDs(), bus}
}

func onBothDatabases(t *testing.T, test func(*testing.T, *store.Store)) {
	t.Run("sqlite", func(t *testing.T) { test(t, openSQLite(t)) })
	t.Run("postgres", func(t *testing.T) {
		s := must(store.Connect(t.Context(), pgtest.URL(t)))
		t.Cleanup(func() { s.Close() })
		test(t, s)
	})
}

func (f fixture) add(r Record) Record {
	if r.Time.IsZero() {
		r.Time = time.Now()
	}
	r.ID, r.Method = f.ids.Next(r.Time.Add(-time.Duration(r.DurationMS)*time.Millisecond)), "tools/call"
	f.Add(&r)
	return r
}

func (f fixture) flush() { must(0, f.Flush(f.Context())) }

func (f fixture) list(v Viewer, q Query) Page { return must(f.List(f.Context(), v, q)) }

func idsOf(records []Record) (ids []string) {
	for _, r := range records {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestPagesAgreeWithAPlainFilter(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *store.Store) {
		f, random := newFixture(t, s, keepAll()), rand.New(rand.NewPCG(1, 2))
		pick := func(words ...string) string { return words[random.IntN(len(words))] }
		start := time.Now().Add(-time.Hour).Truncate(time.Second)
		var all []Record
		for i := range 300 {
			// As with several brokers, records arrive a little out of order.
			all = append(all, f.add(Record{
				Time: start.Add(time.Duration(i-random.IntN(5)) * time.Second), DurationMS: float64(random.IntN(60_000)),
				Connection: pick("a.default", "b.work"), Name: pick("x", "x", "y", "z"), Listed: random.IntN(5) > 0,
				Principal: pick("local", "token:ann"), Outcome: pick("ok", "ok", "ok", "task", Failed, Refused, ErrorResult),
			}))
			if random.IntN(6) == 0 {
				f.flush()
			}
		}
		since, until := start.Add(100*time.Second), start.Add(200*time.Second)
		for _, c := range []struct {
			Query
			wants func(Record) bool
		}{
			{Query{}, func(Record) bool { return true }},
			{Query{Failed: true}, func(r Record) bool { return r.Outcome != "ok" && r.Outcome != "task" }},
			{Query{Tool: "y", Principal: "ann"}, func(r Record) bool { return r.Name == "y" && r.Principal == "token:ann" }},
			{Query{Tool: "a__z"}, func(r Record) bool { return r.QualifiedName() == "a.default.z" }},
			{Query{Tool: "b.work.*"}, func(r Record) bool { return r.Connection == "b.work" }},
			{Query{Tool: "none"}, func(Record) bool { return false }},
			{Query{Connection: "a", Since: since}, func(r Record) bool { return r.Connection == "a.default" && !r.Time.Before(since) }},
			{Query{Since: since, Until: until}, func(r Record) bool { return !r.Time.Before(since) && !r.Time.After(until) }},
		} {
			want := idsOf(slices.DeleteFunc(slices.Clone(all), func(r Record) bool { return !c.wants(r) }))
			var backward, forward []string
			c.Limit = 17
			for q, more := c.Query, true; more; more = q.Before != "" {
				page := f.list(admin(), q)
				backward, q.Before = append(idsOf(page.Calls), backward...), page.Older
			}
			for q, next := c.Query, int64(0); next < int64(len(all)); {
				q.After = &next
				page := f.list(admin(), q)
				forward, next = append(forward, idsOf(page.Calls)...), page.Next
			}
			if !slices.Equal(backward, want) || !slices.Equal(forward, want) {
				t.Errorf("%+v: got %d backward and %d forward, want %d", c.Query, len(backward), len(forward), len(want))
			}
		}
	})
}

func TestRecordsAreKeptByAgeAndSize(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *store.Store) {
		long := newFixture(t, s, keepAll())
		short := newFixture(t, s, store.CallRetention{Config: "b", Age: time.Hour, Bytes: 20_000})
		kept := long.add(Record{Time: time.Now().Add(-3 * time.Hour), Principal: "kept"})
		long.flush()
		short.add(Record{Time: time.Now().Add(-2 * time.Hour), Principal: "expired"})
		if got := idsOf(short.list(admin(), Query{}).Calls); !slices.Equal(got, []string{kept.ID}) {
			t.Errorf("each config keeps its own for its own time, but got %v", got)
		}
		if subjects := must(s.CallSubjects(t.Context())); len(subjects) != 1 {
			t.Errorf("the index still has %v", subjects)
		}
		lowered := newFixture(t, s, store.CallRetention{Config: "a", Age: time.Hour, Bytes: 1 << 40})
		if got := lowered.list(admin(), Query{}).Calls; len(got) != 0 {
			t.Errorf("a lower age has left %v", got)
		}

		var ids []string
		noise := rand.NewChaCha8([32]byte{})
		for range 30 {
			text := make([]byte, 2000)
			must(noise.Read(text))
			ids = append(ids, short.add(Record{Error: string(text)}).ID)
			short.flush()
		}
		if got := idsOf(short.list(admin(), Query{}).Calls); !slices.Equal(got, ids[len(ids)-8:]) {
			t.Errorf("got %d records, want the last 8", len(got))
		}
	})
}

func TestACallerSeesOnlyItsOwn(t *testing.T) {
	f := newFixture(t, openSQLite(t), keepAll())
	rights := Rights{Grant: "2", Profile: "p"}
	own := f.add(Record{Principal: "token:ann", Rights: rights, Edited: true, Arguments: []byte(`{"fixed":1}`), Original: []byte(`{}`)})
	ann := Viewer{Principal: "token:ann", Rights: rights}
	for _, other := range []Record{
		{Principal: "token:bob", Rights: rights}, {Principal: "token:ann", Rights: Rights{Grant: "1", Profile: "p"}}, {Principal: "token:ann", Rights: Rights{Grant: "2"}}, {},
	} {
		id := f.add(other).ID
		_, getErr := f.Get(t.Context(), ann, id)
		_, replayErr := f.ForReplay(t.Context(), ann, id)
		if !errors.Is(getErr, ErrNotFound) || !errors.Is(replayErr, ErrNotFound) {
			t.Errorf("%+v: %v, %v", other, getErr, replayErr)
		}
	}
	if got := f.list(ann, Query{}).Calls; len(got) != 1 || got[0].ID != own.ID || string(got[0].Arguments) != "{}" {
		t.Errorf("got %v", got)
	}
}

func TestAKnownCredentialDoesNotUncoverAnother(t *testing.T) {
	f := newFixture(t, openSQLite(t), keepAll())
	f.bus.SetSecrets("config", "postgresql://")
	const url, want = "postgresql://joe:hunter2@db/x", "[redacted]joe:[redacted]@db/x"
	f.add(Record{Arguments: []byte(`{"a":"` + url + `"}`), Error: url})
	if r := f.list(admin(), Query{}).Calls[0]; r.Error != want || string(r.Arguments) != `{"a":"`+want+`"}` {
		t.Errorf("the record shows %s and %s", r.Arguments, r.Error)
	}
}

func TestCredentials(t *testing.T) {
	s := openSQLite(t)
	f := newFixture(t, s, keepAll())
	f.bus.SetSecrets("config", "known/credential")
	long := `{"a":"` + strings.Repeat("x", 80) + "known/credential" + strings.Repeat("x", 80) + `"}`
	guessed := f.add(Record{Arguments: []byte(`{"password":"hunter2"}`)})
	known := []Record{
		f.add(Record{Arguments: []byte(`{"a":"known\/credential"}`), Error: "bad known/credential", Result: []byte(`{"b":"known/credential"}`)}),
		f.add(Record{Arguments: []byte(`{"a":"masked"}`), Edited: true, Original: []byte(`{"a":"known/credential"}`)}),
		f.add(Record{Arguments: redact.Shorten([]byte(long), 100), ArgumentsCut: true}),
		f.add(Record{Name: "https://host/known/credential"}),
	}
	f.flush()

	// This one no longer knows the credential.
	later := newFixture(t, s, keepAll())
	for _, r := range later.list(admin(), Query{}).Calls {
		if text := fmt.Sprintf("%s %s %s %s %s", r.Name, r.Arguments, r.Original, r.Error, r.Result); strings.Contains(text, "known") || strings.Contains(text, "hunter2") {
			t.Errorf("a record shows %s", text)
		}
	}
	if got := must(later.ForReplay(t.Context(), admin(), guessed.ID)); !bytes.Equal(got.Arguments, guessed.Arguments) {
		t.Errorf("a replay would send %s", got.Arguments)
	}
	for _, r := range known {
		if got, err := later.ForReplay(t.Context(), admin(), r.ID); err == nil || !strings.Contains(err.Error(), noReplaySecret) {
			t.Errorf("a replay would send %s (%v)", got.Arguments, err)
		}
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(appendRecord(nil, &Record{ID: "id", Arguments: []byte(`{"a":1}`)}, []byte(`[{}]`)), "1mfz3k8q2x7c40ab")
	f.Fuzz(func(t *testing.T, records []byte, id string) {
		r := reader{visit: func(_ int64, p *packed) bool {
			var again packed
			if err := again.read(p.appendTo(nil)); err != nil || again.numbers != p.numbers || !slices.EqualFunc(again.texts[:], p.texts[:], bytes.Equal) {
				t.Errorf("a record changes when it is packed again (%v)", err)
			}
			return true
		}}
		r.batches(t.Context())(1, append([]byte(store.PublicPrefix), compress(records)...))
		if began, err := beganAt(id); err == nil && NewIDs().Next(began)[:timeDigits] != id[:timeDigits] {
			t.Errorf("%q began at %v", id, began)
		}
	})
}

// fill adds n records, one a millisecond. Whatever n is, 60 of them
// are of a rare tool, and ann has failed 60 calls of a common one.
func fill(f fixture, n int, start time.Time) (middle string) {
	for i := range n {
		r := Record{
			Time: start.Add(time.Duration(i) * time.Millisecond), Connection: fmt.Sprintf("s%d.default", i%2), Name: fmt.Sprint("tool", i%3), Listed: true,
			Principal: "token:bob", Outcome: "ok", Arguments: fmt.Appendf(nil, `{"path":"/src/shop/file%d.go"}`, i),
		}
		switch {
		case i%(n/60) == 0:
			r.Name = "rare"
		case i%(n/60) == 1:
			r.Principal, r.Name, r.Outcome = "token:ann", "tool0", Failed
		case i%10 == 2:
			r.Principal = "token:ann"
		case i%10 == 3:
			r.Outcome = Failed
		}
		if id := f.add(r).ID; i == n/2 {
			middle = id
		}
		if i%2000 == 1999 {
			f.flush()
		}
	}
	return middle
}

// BenchmarkFilter shows that a filter over a million records takes about as long as over ten thousand.
func BenchmarkFilter(b *testing.B) {
	for _, n := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			f, start := newFixture(b, openSQLite(b), keepAll()), time.Now().Add(-time.Hour)
			middle := fill(f, n, start)
			for _, c := range []struct {
				name string
				Query
				count int
			}{
				{"latest", Query{}, DefaultLimit},
				{"rare tool", Query{Tool: "rare"}, DefaultLimit},
				{"rare combination", Query{Tool: "tool0", Principal: "ann", Failed: true}, DefaultLimit},
				{"no match", Query{Tool: "rare", Principal: "ann"}, 0},
				{"early", Query{Since: start, Until: start.Add(time.Second), Failed: true}, DefaultLimit},
				{"page", Query{Before: middle, Connection: "s1"}, DefaultLimit},
			} {
				b.Run(c.name, func(b *testing.B) {
					for b.Loop() {
						if got := len(f.list(admin(), c.Query).Calls); got != c.count {
							b.Fatalf("got %d records", got)
						}
					}
				})
			}
		})
	}
}

// BenchmarkRecord is all the work for one record, with storing it and removing an old one.
func BenchmarkRecord(b *testing.B) {
	f := newFixture(b, openSQLite(b), store.CallRetention{Age: time.Hour, Bytes: 1 << 20})
	r := Record{Principal: "local", Client: "editor", Connection: "github.work", Name: "search", Listed: true, Outcome: "ok", Arguments: []byte(`{"query":"broker"}`)}
	for i := 1; b.Loop(); i++ {
		f.add(r)
		if i%3000 == 0 {
			f.flush()
		}
	}
}
