package pdktest

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// maxModuleAge is how long a module stays in the cache without being used.
const maxModuleAge = 7 * 24 * time.Hour

// builds holds a func() (string, error) for each folder, so that all the tests
// of a process share one build.
var builds sync.Map

// Build builds the main package in a folder, once in a process, and returns the
// path of its module, which lies in the user's cache until it has been unused for a week.
func Build(t testing.TB, dir string) string {
	t.Helper()
	dir, err := filepath.Abs(dir)
	if err != nil {
		t.Fatalf("pdktest: %v", err)
	}
	once, _ := builds.LoadOrStore(dir, sync.OnceValues(func() (string, error) { return build(dir) }))
	module, err := once.(func() (string, error))()
	if err != nil {
		t.Fatalf("pdktest: %v", err)
	}
	return module
}

func build(dir string) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	// go test reuses a result until something that the test has read changes.
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != dir && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return "", err
	}
	// With a lasting name, the go command links nothing while the module is up to date.
	module := filepath.Join(cache, fmt.Sprintf("%.12x.wasm", sha256.Sum256([]byte(dir))))
	cmd := exec.Command("go", "build", "-buildmode=c-shared", "-buildvcs=false", "-o", module, ".")
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", dir, err, out)
	}
	removeOldModules(cache)
	return module, nil
}

// removeOldModules relies on the go command, which touches a module that is up to date.
func removeOldModules(cache string) {
	entries, _ := os.ReadDir(cache) // what cannot be removed now is no fault of the test's
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && filepath.Ext(entry.Name()) == ".wasm" && time.Since(info.ModTime()) > maxModuleAge {
			_ = os.Remove(filepath.Join(cache, entry.Name()))
		}
	}
}

func cacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "wfmcp-pdktest")
	return dir, os.MkdirAll(dir, 0o700)
}
