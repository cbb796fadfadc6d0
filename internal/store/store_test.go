package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv("STORE_TEST_DIR"); dir != "" {
		ctx := context.Background()
		s := must(Open(ctx, dir))
		check(errors.Join(s.AppendEvents(ctx, []byte("x"), 1, 100, 100), s.PutSnapshot(ctx, Snapshot{Fingerprint: "f"})))
		fmt.Printf("%x", s.Salt())
		os.Exit(0) // without Close, as in a crash
	}
	os.Exit(m.Run())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func open(t testing.TB, dir string) *Store {
	s := must(Open(t.Context(), dir))
	t.Cleanup(func() { s.Close() })
	return s
}

func batches(s *Store, after int64, newestFirst bool) (lasts []int64) {
	check(s.ScanEvents(context.Background(), after, newestFirst, func(last int64, _ []byte) bool {
		lasts = append(lasts, last)
		return true
	}))
	return lasts
}

func TestProcessesShareAFreshFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd #% name", "state")
	salts := make([]string, 8)
	var running sync.WaitGroup
	for i := range salts {
		running.Go(func() {
			cmd := exec.Command(os.Args[0])
			cmd.Env = append(os.Environ(), "STORE_TEST_DIR="+dir)
			out, _ := cmd.CombinedOutput()
			salts[i] = string(out)
		})
	}
	running.Wait()
	s := open(t, dir)
	if got := slices.Compact(salts); len(got) != 1 || got[0] != fmt.Sprintf("%x", s.Salt()) || len(s.Salt()) != 32 {
		t.Errorf("salts: %q", got)
	}
	if bytes.Equal(s.Salt(), open(t, t.TempDir()).Salt()) {
		t.Error("two stores have one salt")
	}
	if got := batches(s, 0, false); !slices.Equal(got, []int64{1, 2, 3, 4, 5, 6, 7, 8}) {
		t.Errorf("batches: %v", got)
	}
	for _, name := range []string{"", fileName, fileName + "-wal", fileName + "-shm", fileName + ".lock"} {
		if info := must(os.Stat(filepath.Join(dir, name))); info.Mode()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%q has mode %v", name, info.Mode())
		}
	}
}

func TestUnusableStoreIsRefusedUntouched(t *testing.T) {
	newer, garbage := t.TempDir(), t.TempDir()
	s := open(t, newer)
	must(s.db.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (99999, true)`))
	check(s.Close())
	check(os.WriteFile(filepath.Join(garbage, fileName), bytes.Repeat([]byte("text"), 999), 0o600))
	for dir, want := range map[string]string{newer: "upgrade wfmcp", garbage: "move it away"} {
		path := filepath.Join(dir, fileName)
		before := must(os.ReadFile(path))
		if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrNewer) != (dir == newer) {
			t.Errorf("got %v, want %q", err, want)
		}
		if !bytes.Equal(before, must(os.ReadFile(path))) {
			t.Errorf("%s was changed", path)
		}
	}
	if _, err := Open(t.Context(), filepath.Join(garbage, fileName)); err == nil || !strings.Contains(err.Error(), "--state-dir") {
		t.Errorf("a file as the folder: %v", err)
	}
}

func TestFacts(t *testing.T) {
	s, ctx := open(t, t.TempDir()), t.Context()
	for _, value := range []string{"", "legacy", "007", ""} {
		check(s.PutFact(ctx, "era", value))
		if got := must(s.Fact(ctx, "era")); got != value {
			t.Errorf("got %q, want %q", got, value)
		}
	}
	if s.PutFact(ctx, saltKey, "") == nil {
		t.Error("the salt was overwritten")
	}
}

func TestSnapshotsKeepTheLatestProfiles(t *testing.T) {
	s, ctx := open(t, t.TempDir()), t.Context()
	for i := range 20 {
		snap := Snapshot{"f", fmt.Sprintf("p%02d", i), []byte("old"), time.UnixMilli(int64(i + 1))}
		check(s.PutSnapshot(ctx, snap))
		snap.Data = []byte("007")
		check(s.PutSnapshot(ctx, snap))
	}
	check(s.PutSnapshot(ctx, Snapshot{Fingerprint: "other"}))
	got := must(s.Snapshots(ctx, []string{"f", "unknown", "f"}))
	if len(got) != maxProfiles || got[0].Profile != "p04" || string(got[0].Data) != "007" || got[0].Updated.UnixMilli() != 5 {
		t.Errorf("got %v", got)
	}
}

func TestSnapshotsExpireUnlessRead(t *testing.T) {
	s, ctx := open(t, t.TempDir()), t.Context()
	check(s.PutSnapshot(ctx, Snapshot{Fingerprint: "read"}))
	check(s.PutSnapshot(ctx, Snapshot{Fingerprint: "unread"}))
	must(s.db.Exec(`UPDATE snapshot_uses SET used = used - $1`, (snapshotLife + time.Hour).Milliseconds()))
	must(s.Snapshots(ctx, []string{"read"}))
	check(s.PutSnapshot(ctx, Snapshot{Fingerprint: "new"}))
	if got := must(s.Snapshots(ctx, []string{"read", "unread"})); len(got) != 1 || got[0].Fingerprint != "read" {
		t.Errorf("got %v", got)
	}
}

func TestEventBatchesAreBounded(t *testing.T) {
	s := open(t, t.TempDir())
	for range 5 {
		check(s.AppendEvents(t.Context(), make([]byte, 10), 10, 25, 1000))
	}
	if got := batches(s, 0, false); !slices.Equal(got, []int64{30, 40, 50}) {
		t.Errorf("by count: %v", got)
	}
	if got := batches(s, 30, true); !slices.Equal(got, []int64{50, 40}) {
		t.Errorf("backwards after 30: %v", got)
	}
	check(s.AppendEvents(t.Context(), make([]byte, 990), 1, 25, 1000))
	if got := batches(s, 0, false); !slices.Equal(got, []int64{50, 51}) {
		t.Errorf("by size: %v", got)
	}
}

func TestDefaultDir(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "relative")
	if dir := must(DefaultDir()); !filepath.IsAbs(dir) || filepath.Base(dir) != "wfmcp" {
		t.Errorf("got %q", dir)
	}
}

func BenchmarkOpen(b *testing.B) {
	dir := b.TempDir()
	check(open(b, dir).Close())
	for b.Loop() {
		check(must(Open(b.Context(), dir)).Close())
	}
}

func BenchmarkSnapshotsOf500Connections(b *testing.B) {
	s := open(b, b.TempDir())
	var keys []string
	for i := range 500 {
		keys = append(keys, fmt.Sprintf("%064d", i))
		check(s.PutSnapshot(b.Context(), Snapshot{Fingerprint: keys[i], Data: make([]byte, 10<<10)}))
	}
	for b.Loop() {
		if got := must(s.Snapshots(b.Context(), keys)); len(got) != len(keys) {
			b.Fatalf("%d snapshots", len(got))
		}
	}
}
