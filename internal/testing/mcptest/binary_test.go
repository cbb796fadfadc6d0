package mcptest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

func TestOnlyOldBuildsAreRemoved(t *testing.T) {
	root, old := t.TempDir(), 2*cacheLifetime
	for name, age := range map[string]time.Duration{"bin-old": old, "bin-building": old, "bin-recent": cacheLifetime / 2, "cache": old} {
		latest := filepath.Join(root, name, "latest")
		check(t, os.Mkdir(filepath.Dir(latest), 0o700))
		check(t, os.WriteFile(latest, nil, 0o600))
		check(t, os.Chtimes(latest, time.Time{}, time.Now().Add(-age)))
	}
	lock := flock.New(filepath.Join(root, "bin-building.lock"))
	check(t, lock.Lock())
	defer lock.Close()

	removeOldBuilds(root)
	entries, err := os.ReadDir(root)
	check(t, err)
	left := ""
	for _, entry := range entries {
		left += entry.Name() + " "
	}
	if left != "bin-building bin-building.lock bin-recent cache " {
		t.Errorf("left: %s", left)
	}
}
