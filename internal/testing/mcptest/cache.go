package mcptest

import (
	"context"

	"github.com/wfmcp/wfmcp/internal/plugin/builtin"
	"github.com/wfmcp/wfmcp/internal/plugin/sandbox"
)

// compileBuiltIns fills the tests' plugin cache, and returns its folder. It has no
// timeout: on a busy machine, or with the race detector, compiling takes longer
// than a test waits for anything.
func compileBuiltIns() (string, error) {
	dir, err := sharedDir("cache")
	if err != nil {
		return "", err
	}
	engine := sandbox.NewEngine(sandbox.Options{CacheDir: dir})
	defer engine.Close()
	for _, p := range builtin.Plugins() {
		if err := engine.Compile(context.Background(), p); err != nil {
			return "", err
		}
	}
	sandbox.PruneCache(dir, cacheLifetime)
	return dir, nil
}
