package store

import (
	"database/sql"
	"errors"
	"testing"
)

func TestWatchSeesEveryProcess(t *testing.T) {
	dir := t.TempDir()
	var stores [2]*Store
	for i := range stores {
		s, err := Open(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		stores[i] = s
	}
	here := stores[0]
	if err := here.changeAll(t.Context(), "quiet"); err != nil {
		t.Fatal(err)
	}
	here.Watch("quiet", func() { t.Error("called for an earlier change, a failed one or another topic's") })
	here.Watch("busy", func() { t.Error("called after stop") })()
	slow, called := make(chan struct{}), make(chan struct{}, 1)
	defer close(slow)
	here.Watch("busy", func() { <-slow })
	here.Watch("busy", func() { signal(called) })

	failure := errors.New("no")
	if err := here.change(t.Context(), "quiet", func(*sql.Tx) error { return failure }); !errors.Is(err, failure) {
		t.Fatalf("change = %v", err)
	}
	for _, writer := range []*Store{here, stores[1], here} {
		if err := writer.changeAll(t.Context(), "busy"); err != nil {
			t.Fatal(err)
		}
		<-called
	}
}
