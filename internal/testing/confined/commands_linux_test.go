package confined

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/host"
	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

func TestSandboxCommand(t *testing.T) {
	need(t, "sh")
	t.Parallel()
	plain := mcptest.Entry{"command": "cat", "env": object{"GIVEN": "yes"}}
	s := mcptest.NewSetup(t, mcptest.Servers{"boxed": plain.With("sandbox", true), "plain": plain})
	s.Write("note", "noted ")
	cmd := s.Command("sandbox", "boxed", "--", "sh", "-c", `cat note -; echo $GIVEN; cat config.json; echo x >note; exit 7`)
	cmd.Stdin = strings.NewReader("typed ")
	out := mcptest.Run(t, cmd)
	if out.Code != 7 || out.Stdout != "noted typed yes\n" {
		t.Errorf("got %d, %q", out.Code, out.Stdout)
	}
	out.Fails("config.json: Permission denied", "cannot create note")
	s.Run("sandbox", "plain", "--", "true").Fails("plain.default is not confined")
	s.Run("sandbox", "other", "--", "true").Fails("no connection")
	s.Run("sandbox", "boxed").Fails("then -- and a command")
}

func TestDoctorNamesAReadGrantThatLeadsNowhere(t *testing.T) {
	need(t, "true")
	t.Parallel()
	there := t.TempDir()
	mistyped := filepath.Join(there, "ntoes")
	s := mcptest.NewSetup(t, mcptest.Servers{"boxed": mcptest.Entry{"command": "true"}.With("sandbox", object{"read": []string{there, mistyped}})})
	mcptest.Contains(t, s.Run("doctor", "--wait", "1m").Stdout, "sandbox.read names what does not exist: "+mistyped+"\n")
}

func TestStatusAndDoctorNameWhatWasRefused(t *testing.T) {
	need(t, "node")
	t.Parallel()
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()
	address := api.Listener.Addr().String()
	args := []string{"-e", "fetch('" + api.URL + "').then(() => import(process.argv[1]))", script(t, "server-memory")}
	needy := mcptest.Entry{"command": "node", "args": args}
	blind := mcptest.Entry{"command": "ls", "args": []string{t.TempDir()}}
	s := mcptest.NewSetup(t, mcptest.Servers{
		"needy": needy.With("sandbox", object{}), "blind": blind.With("sandbox", object{}), "plain": mcptest.NewUpstream(t).Stdio(),
	})
	line := `"sandbox": {"network": ["` + address + `"]}`
	mcptest.Contains(t, s.Run("status", "--wait", "1m").Stdout, "its sandbox refused "+address, line, "try `wfmcp sandbox blind.default -- ls PATH`")
	mcptest.Contains(t, s.Run("doctor", "--wait", "1m").Stdout, line, "confined with", "not confined: plain.default", "wfmcp sandbox needy.default -- node")

	s.Configure(mcptest.Servers{"needy": needy.With("sandbox", object{"network": []string{address}})})
	if out := s.Run("status", "--wait", "1m", "--json").OK(); strings.Contains(out, "refused") || !strings.Contains(out, `"confined"`) {
		t.Errorf("with the line added:\n%s", out)
	}
}

func TestImportedVSCodeSandboxStillHolds(t *testing.T) {
	need(t, "sh")
	t.Parallel()
	s := mcptest.NewSetup(t, nil)
	s.ConfigPath, s.Env = filepath.Join(t.TempDir(), "config.yaml"), []string{"HOME=" + t.TempDir(), "API_TOKEN=leaked"}
	s.Write("out/old", "")
	file := s.Write(".vscode/mcp.json", `{
		"sandbox": {"filesystem": {"allowWrite": ["./out"]}},
		"servers": {"boxed": {"command": "cat", "sandboxEnabled": true}}}`)
	const try = `echo a$API_TOKEN >out/new && cat out/new; echo b >new || echo refused`
	for _, args := range [][]string{{"--config", file}, nil} {
		if args == nil {
			s.Run("import", file, "--yes").OK()
		}
		if got := s.Run(append(args, "sandbox", "boxed", "--", "sh", "-c", try)...).OK(); got != "a\nrefused\n" {
			t.Errorf("%v: got %q", args, got)
		}
	}
}

// The program that is started again as the helper is here the test, not wfmcp.
func TestEmbeddingProgramConfines(t *testing.T) {
	need(t, "node")
	t.Parallel()
	s := mcptest.NewSetup(t, nil)
	note, secret := s.Write("notes/a", "noted"), s.Write("secret", "secret")
	entry := mcptest.Entry{"command": "node", "args": []string{script(t, "server-filesystem"), s.Dir}}
	c, err := host.ParseConfig(mcptest.Config(mcptest.Servers{"files": entry.With("sandbox", object{"read": []string{filepath.Dir(note)}})}), "json")
	check(t, err)
	h, err := host.New(t.Context(), c, host.Options{StateDir: s.StateDir})
	check(t, err)
	server := httptest.NewServer(h.Handler())
	t.Cleanup(func() {
		check(t, h.Close())
		server.Close()
	})
	client := mcptest.Dial(t, server.URL+"/mcp", mcptest.Options{})
	read := func(path string) string {
		return client.Call("files__read_text_file", mcptest.JSON(object{"path": path})).Raw
	}
	mcptest.Contains(t, read(note), `"noted"`)
	mcptest.Contains(t, read(secret), `"isError":true`)
}
