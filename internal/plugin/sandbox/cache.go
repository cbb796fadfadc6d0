package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/cpu"

	"github.com/wfmcp/wfmcp/internal/plugin/wasm"
)

const (
	// maxCacheAge is how long an entry stays without being used.
	maxCacheAge = 30 * 24 * time.Hour

	entryPrefix = "module-"
	sealSuffix  = ".seal"

	binaryFile  = "metered.wasm"
	summaryFile = "metered.json"
)

// withCache runs compile on a folder that is one module's own, and is either
// intact or empty. wazero checks only the machine code in its files, not the
// offsets that it jumps to, so a seal beside the folder covers every byte.
// Of processes that start together, one compiles and the others use its result.
func withCache(ctx context.Context, root, digest string, compile func(dir string) error) error {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return err
	}
	dir := filepath.Join(root, entryName(digest))
	for {
		if found, err := readEntry(ctx, dir, compile); found || err != nil {
			return err
		}
		if built, err := buildEntry(ctx, dir, compile); built || err != nil {
			return err
		}
	}
}

// readEntry shares the entry's lock, so that brokers start side by side.
func readEntry(ctx context.Context, dir string, compile func(dir string) error) (found bool, _ error) {
	lock := flock.New(dir + lockSuffix)
	defer lock.Close()
	if err := awaitLock(ctx, dir, lock.TryRLock); err != nil {
		return false, err
	}
	if !intact(dir) {
		return false, nil
	}
	_ = os.Chtimes(dir+sealSuffix, time.Time{}, time.Now()) // at worst it is pruned early
	return true, compile(dir)
}

// buildEntry reports false if another process has built the entry meanwhile.
func buildEntry(ctx context.Context, dir string, compile func(dir string) error) (built bool, _ error) {
	// Builders queue on a lock of their own. On the entry's, they would wait for
	// all the readers that come once the first has finished.
	builder := flock.New(dir + builderSuffix)
	defer builder.Close()
	if err := awaitLock(ctx, dir, builder.TryLock); err != nil {
		return false, err
	}
	if intact(dir) {
		return false, nil
	}
	lock := flock.New(dir + lockSuffix)
	defer lock.Close()
	if err := awaitLock(ctx, dir, lock.TryLock); err != nil {
		return false, err
	}
	stop := startHeartbeat(dir)
	defer stop()
	return true, fillEntry(dir, compile)
}

func fillEntry(dir string, compile func(dir string) error) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := compile(dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	// The compiler's garbage is several times all else that a broker holds.
	debug.FreeOSMemory()
	PruneCache(filepath.Dir(dir), maxCacheAge)
	sum, err := checksum(dir)
	if err != nil {
		return err
	}
	return os.WriteFile(dir+sealSuffix, []byte(sum), 0o600)
}

// entryName covers all that decides an entry's files, and nothing else of this build.
// Were two compilers to share an entry, each would break the other's seal.
func entryName(digest string) string {
	redirected := map[string]bool{} // fmt prints a map in order
	for name := range builtins() {
		redirected[name[0]+"."+name[1]] = true
	}
	sum := sha256.Sum256(fmt.Append(nil, digest, wasm.Version, redirected, compilerID()))
	return fmt.Sprintf("%s%x", entryPrefix, sum[:20])
}

// compilerID changes with what wazero keys its own files by, and with Extism's
// kernel, which is compiled into each entry.
func compilerID() string {
	id := fmt.Sprint(runtime.GOOS, runtime.GOARCH, cpu.X86, cpu.ARM64)
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "github.com/tetratelabs/wazero" || dep.Path == "github.com/extism/go-sdk" {
				id += " " + dep.Version
			}
		}
	}
	return id
}

func readMetered(dir string) (*wasm.Module, error) {
	summary, err := os.ReadFile(filepath.Join(dir, summaryFile))
	if err != nil {
		return nil, err
	}
	var metered wasm.Module
	metered.Binary, err = os.ReadFile(filepath.Join(dir, binaryFile))
	return &metered, errors.Join(err, json.Unmarshal(summary, &metered))
}

func writeMetered(dir string, metered *wasm.Module) error {
	summary, err := json.Marshal(metered)
	return errors.Join(err,
		os.WriteFile(filepath.Join(dir, binaryFile), metered.Binary, 0o600),
		os.WriteFile(filepath.Join(dir, summaryFile), summary, 0o600))
}

func listFiles(dir string) (files []string, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	})
	return files, err
}

func intact(dir string) bool {
	seal, _ := os.ReadFile(dir + sealSuffix) // a missing seal matches nothing
	sum, err := checksum(dir)
	return err == nil && sum == string(seal)
}

func checksum(dir string) (string, error) {
	files, err := listFiles(dir)
	if err != nil {
		return "", err
	}
	sum := crc32.NewIEEE()
	for _, path := range files {
		f, err := os.Open(path)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(sum, f)
		f.Close()
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%d %08x\n", len(files), sum.Sum32()), nil
}

// PruneCache removes the entries that have been unused for maxAge. What it cannot remove stays.
func PruneCache(root string, maxAge time.Duration) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		name, sealed := strings.CutSuffix(entry.Name(), sealSuffix)
		info, err := entry.Info()
		if !sealed || !strings.HasPrefix(name, entryPrefix) || err != nil || time.Since(info.ModTime()) < maxAge {
			continue
		}
		dir := filepath.Join(root, name)
		lock := flock.New(dir + lockSuffix)
		if held, _ := lock.TryLock(); held {
			_ = os.RemoveAll(dir)
			_ = os.Remove(dir + sealSuffix)
			_ = os.Remove(dir + builderSuffix)
			_ = lock.Close()
			_ = os.Remove(lock.Path())
		}
	}
}
