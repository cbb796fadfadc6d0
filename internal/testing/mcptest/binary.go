package mcptest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

const (
	// binaryLifetime is how long a build is kept for the tests that may still be using it.
	binaryLifetime = 30 * time.Minute
	// cacheLifetime is how long a compiled plugin, or a checkout's latest build, is kept unused.
	cacheLifetime = 7 * 24 * time.Hour
)

var (
	built     = sync.OnceValues(build)
	warmCache = sync.OnceValues(compileBuiltIns)
)

// Binary returns the path of cmd/wfmcp, built once for all test packages, with
// the race detector if the test has it.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := built()
	check(t, err)
	return path
}

// Race reports whether the test was built with the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// StateDir returns a new state folder. Its cache is that of all tests, so that
// each plugin is compiled once, and it has the built-in plugins already.
func StateDir(t testing.TB) string {
	t.Helper()
	shared, err := warmCache()
	check(t, err)
	dir := filepath.Join(t.TempDir(), "state")
	check(t, os.Mkdir(dir, 0o700))
	if err := os.Symlink(shared, filepath.Join(dir, "cache")); err != nil {
		t.Logf("plugins will be compiled anew: %v", err) // Windows wants a privilege
	}
	return dir
}

// sharedDir returns a folder that outlasts the test process.
func sharedDir(name string) (string, error) {
	dir := filepath.Join(userCache, "wfmcp-test", name)
	return dir, errors.Join(errUserCache, os.MkdirAll(dir, 0o700))
}

// Read at start, since tests change HOME and the working folder.
var (
	userCache, errUserCache = os.UserCacheDir()
	startDir, _             = os.Getwd()
	startEnv                = os.Environ()
)

func goCommand(dir string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = dir, startEnv
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, failed.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func build() (string, error) {
	// For where the tests run without Go, as under Wine.
	if path := os.Getenv("WFMCP_TEST_BINARY"); path != "" {
		return path, nil
	}
	module, err := goCommand(startDir, "env", "GOMOD")
	if err != nil {
		return "", err
	}
	root := filepath.Dir(module)
	// go test reuses a result until something that the test has read changes.
	for _, sources := range []string{"cmd", "internal"} {
		if err := filepath.WalkDir(filepath.Join(root, sources), func(string, fs.DirEntry, error) error { return nil }); err != nil {
			return "", err
		}
	}
	dir, err := sharedDir(fmt.Sprintf("bin-%.4x", sha256.Sum256(fmt.Append(nil, root, Race()))))
	if err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	// The go command links nothing where its output is up to date.
	latest := filepath.Join(dir, "latest")
	if _, err := goCommand(root, "build", "-buildvcs=false", "-ldflags=-w", fmt.Sprint("-race=", Race()), "-o", latest, "./cmd/wfmcp"); err != nil {
		return "", err
	}
	removeOldBuilds(filepath.Dir(dir))
	return keep(latest)
}

// removeOldBuilds removes the folders of checkouts whose tests have not run for long.
func removeOldBuilds(root string) {
	entries, _ := os.ReadDir(root) // what cannot be removed now is no fault of the test's
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), "bin-") {
			continue
		}
		// Each go build touches its output.
		info, err := os.Stat(filepath.Join(dir, "latest"))
		if err != nil {
			info, err = entry.Info()
		}
		if err != nil || time.Since(info.ModTime()) < cacheLifetime {
			continue
		}
		lock := flock.New(dir + ".lock")
		if held, _ := lock.TryLock(); held {
			_ = os.RemoveAll(dir)
			_ = lock.Close()
			_ = os.Remove(lock.Path())
		}
	}
}

// copyProgram makes no link, since each go build touches its output, and a client
// would take its broker's file for a newer one.
func copyProgram(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	// A child that a test forks meanwhile would hold the file open for writing.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.WriteFile(to+".part", data, 0o700)); err != nil {
		return err
	}
	return os.Rename(to+".part", to)
}

// keep gives a build a name that no later build replaces, and drops old ones.
func keep(latest string) (string, error) {
	id, err := goCommand(startDir, "tool", "buildid", latest)
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(latest)
	path := filepath.Join(dir, fmt.Sprintf("%.6x", sha256.Sum256([]byte(id))), "wfmcp")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	if _, err := os.Stat(path); err != nil {
		if err := copyProgram(latest, path); err != nil {
			return "", err
		}
	}
	if err := os.Chtimes(filepath.Dir(path), time.Now(), time.Now()); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.IsDir() && time.Since(info.ModTime()) > binaryLifetime {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name())) // Windows keeps one that still runs
		}
	}
	return path, err
}
