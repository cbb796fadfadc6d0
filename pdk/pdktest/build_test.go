package pdktest

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyOldModulesAreRemoved(t *testing.T) {
	cache := t.TempDir()
	for name, age := range map[string]time.Duration{"old.wasm": 2 * maxModuleAge, "recent.wasm": maxModuleAge / 2, "other": 2 * maxModuleAge} {
		path := filepath.Join(cache, name)
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-age))); err != nil {
			t.Fatal(err)
		}
	}
	removeOldModules(cache)
	left, _ := os.ReadDir(cache)
	if len(left) != 2 || left[0].Name() != "other" || left[1].Name() != "recent.wasm" {
		t.Errorf("left: %v", left)
	}
}
