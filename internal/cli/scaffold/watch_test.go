package scaffold

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/fsnotify/fsnotify"

	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

func TestWatchFollowsWhatIsBuiltFrom(t *testing.T) {
	t.Setenv("GOWORK", "off")
	root := t.TempDir()
	writeAll(t, root, map[string]string{
		"mine/plugin.json":   `{"name":"mine","version":"1.0.0","kind":"source","abi":1}`,
		"mine/go.mod":        "module mine\n\ngo 1.26\n\nrequire common.test v0.0.0\n\nreplace common.test => ../common\n",
		"mine/main.go":       "package main\n\nimport (\n_ \"embed\"\n_ \"common.test\"\n)\n\n//go:embed text/help.txt\nvar help string\n",
		"mine/text/help.txt": "",
		"common/go.mod":      "module common.test\n",
		"common/common.go":   "package common\n",
	})
	ctx, cancel := context.WithCancel(t.Context())
	builds, ended := make(chan bool, 100), make(chan error)
	go func() { ended <- Watch(ctx, filepath.Join(root, "mine"), func() { builds <- true }) }()
	mcptest.Receive(t, "the first build", builds)
	for _, file := range []string{"common/common.go", "mine/text/help.txt", "mine/new/new.go", "mine/new/more.go", "mine/plugin.json"} {
		writeAll(t, root, map[string]string{file: "package common\n"})
		mcptest.Receive(t, "a build after a change to "+file, builds)
	}
	cancel()
	if err := mcptest.Receive(t, "its end", ended); err != nil {
		t.Error(err)
	}
}

func TestWatchIgnoresWhatIsNoSource(t *testing.T) {
	for _, name := range []string{"plugin.wasm", ".plugin.wasm.12", "build.log", "main_test.go", ".#main.go", "main.go~"} {
		if new(watcher).isChange(fsnotify.Event{Name: filepath.Join(t.TempDir(), name), Op: fsnotify.Create | fsnotify.Write}) {
			t.Errorf("%s starts a build", name)
		}
	}
}

func TestBuildWatchOutlastsAnError(t *testing.T) {
	setup := author(t)
	setup.Run("plugin", "new", "source", "mine").OK()
	setup.Write("mine/more.go", "package main\n\nvar _ = missing\n")
	cmd, built := setup.Command("plugin", "build", "mine", "--watch"), new(mcptest.Buffer)
	cmd.Stdout = built
	process := mcptest.Start(t, cmd)
	process.AwaitLog(`(?s)undefined: missing.*watching mine`)
	setup.Write("mine/more.go", "package main\n")
	process.AwaitLog(`(?s)watching mine.*watching mine`)
	if code := process.Stop(); code != 0 {
		t.Errorf("it ended with %d", code)
	}
	mcptest.Contains(t, built.String(), `Built the source plugin "mine"`)
}
