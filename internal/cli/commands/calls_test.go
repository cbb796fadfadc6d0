package commands

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

// writer has the tool write, which fails until the file at fixed exists.
func writer(t *testing.T) (up *mcptest.Upstream, fixed string) {
	up, fixed = mcptest.NewUpstream(t), filepath.Join(t.TempDir(), "fixed")
	up.Tool("write", func(c *mcptest.Call) {
		if _, err := os.Stat(fixed); err != nil {
			c.Result(`{"isError":true,"content":[{"type":"text","text":"the disk is full"}]}`)
			return
		}
		c.Text("wrote " + c.Get("params.arguments").Raw)
	})
	return up, fixed
}

func records(setup *mcptest.Setup, args ...string) gjson.Result {
	return gjson.Parse(setup.Run(append([]string{"calls", "--json"}, args...)...).OK())
}

func expectJSON(t *testing.T, value gjson.Result, path, want string) {
	t.Helper()
	if got := value.Get(path + "|@ugly").Raw; got != want {
		t.Errorf("%s is %.400s, want %s", path, got, want)
	}
}

func expectNoFileHolds(t *testing.T, dir string, texts ...string) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		data, _ := os.ReadFile(path) // a folder has none
		for _, text := range texts {
			if strings.Contains(string(data), text) {
				t.Errorf("%s holds %q", path, text)
			}
		}
	}
}

func TestFindAndReplayAFailedCall(t *testing.T) {
	t.Parallel()
	up, fixed := writer(t)
	setup := mcptest.NewSetup(t, mcptest.Servers{})
	project := t.TempDir()
	config := mcptest.JSON(mcptest.Object{"projects": mcptest.Object{project: mcptest.Object{"mcpServers": mcptest.Servers{"files": up.HTTP()}}}})
	in := []string{"--config", setup.Write("projects.json", config)}
	run := func(args ...string) mcptest.Output { return setup.Run(append(args, in...)...) }
	const arguments = `{"path":"private.txt","password":"hunter2","n":9007199254740993}`
	run("call", "files__write", arguments, "--project", project).Fails("the disk is full")
	run("call", "files__write", `{"content":"`+strings.Repeat("x", 50_000)+`","path":"last.txt"}`, "--project", project).Fails()

	failed := records(setup, "--failed", "--tool", "write", "--since", "1d")
	id, cut := failed.Get("0.id").Str, failed.Get("1.id").Str
	expectJSON(t, failed, "#.[outcome,error,arguments.path,arguments_cut]", `[["error","the disk is full","private.txt"],["error","the disk is full","last.txt",true]]`)
	mcptest.Contains(t, run("calls", "show", id).OK(), "the disk is full", `"password": "[redacted]"`, project)
	mcptest.Contains(t, run("calls").OK(), "PROJECT", project+"  files.default.write")
	run("calls", id).Fails("wfmcp calls show ID")
	expectJSON(t, records(setup, "--before", cut), "#.id", `["`+id+`"]`)
	expectNoFileHolds(t, setup.StateDir, "private.txt", "hunter2", "the disk is full")
	events := gjson.Parse(run("events", "--call", cut, "--json").OK())
	expectJSON(t, events, "#.kind", `["tool_call_started","tool_call_completed"]`)
	expectJSON(t, events, "0.payload.input", failed.Get("1.arguments|@ugly").Raw)

	if err := os.WriteFile(fixed, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	mcptest.Contains(t, run("calls", "replay", id).OK(), "wrote "+arguments)
	expectJSON(t, records(setup, "-n", "1"), "0.[outcome,replay_of,project]", mcptest.JSON([]string{"ok", id, project}))
	run("calls", "replay", cut).Fails("too long")
	setup.Run("calls", "replay", id).Fails("another config")
	run("calls", "show", "nothing").Fails("wfmcp calls")
}

func TestCallsOfOneProject(t *testing.T) {
	t.Parallel()
	up := mcptest.NewUpstream(t)
	up.Tool("greet", mcptest.Text("hi"))
	setup, root := mcptest.NewSetup(t, mcptest.Servers{"a": up.HTTP()}), t.TempDir()
	for _, name := range []string{"shop", "shop/web", "shop-2"} {
		folder := filepath.Join(root, name)
		if err := os.Mkdir(folder, 0o700); err != nil {
			t.Fatal(err)
		}
		setup.Run("call", "a__greet", "from="+name, "--project", folder).OK()
	}
	shop, link := filepath.Join(root, "shop"), filepath.Join(root, "link")
	expectJSON(t, records(setup), "#.arguments.from", `["shop","shop/web","shop-2"]`)
	expectJSON(t, records(setup, "--project", shop), "#.arguments.from", `["shop","shop/web"]`)
	expectJSON(t, records(setup, "--project", shop, "-n", "1"), "#.arguments.from", `["shop/web"]`)
	if os.Symlink(shop, link) == nil { // Windows may not allow it
		expectJSON(t, records(setup, "--project", link), "#.arguments.from", `["shop","shop/web"]`)
	}
}

func TestTheRecordSetting(t *testing.T) {
	t.Parallel()
	up := mcptest.NewUpstream(t)
	up.Tool("greet", mcptest.Text("hi"))
	setup := mcptest.NewSetup(t, mcptest.Servers{
		"a": up.HTTP(), "b": up.HTTP().With("record", "arguments"), "c": up.HTTP().With("record", "metadata"), "d": up.HTTP().With("record", "off"),
	}, mcptest.Object{"record": "full"})
	client := setup.ServeStdio(mcptest.Options{})
	for _, server := range []string{"a", "b", "c", "d"} {
		client.Call(server+"__greet", `{"to":"`+server+`"}`).OK()
	}
	all := records(setup)
	expectJSON(t, all, "#.[connection_id,arguments.to,result.content.0.text]", `[["a.default","a","hi"],["b.default","b"],["c.default"]]`)
	setup.Run("calls", "replay", all.Get("2.id").Str).Fails("not recorded")
	expectJSON(t, gjson.Parse(setup.Run("admin", "get_broker_events", `{"kinds":["tool_call_started"]}`).OK()), "events.#.payload.input.to", `["a","b"]`)
}

func TestEveryFailureCounts(t *testing.T) {
	t.Parallel()
	up, _ := writer(t)
	setup := mcptest.NewSetup(t, mcptest.Servers{"up": up.HTTP(), "down": mcptest.Entry{"command": "wfmcp-no-such-command"}})
	client := setup.ServeHTTP().Connect("/mcp", mcptest.Options{})
	var out mcptest.Buffer
	follow := setup.Command("calls", "--follow", "--failed")
	follow.Stdout = &out
	mcptest.Start(t, follow)
	for _, name := range []string{"up__write", "down__read", "nothing"} {
		client.Call(name, "{}")
		mcptest.Eventually(t, "--follow to show "+name, func() bool { return strings.Contains(out.String(), strings.ReplaceAll(name, "__", ".default.")) })
	}
	failed := records(setup, "--failed")
	expectJSON(t, failed, "#.[connection_id,name,outcome]", `[["up.default","write","error"],["down.default","read","failed"],["nothing","refused"]]`)
	mcptest.Contains(t, failed.Get("1.error").Str, "wfmcp-no-such-command")
	mcptest.Contains(t, failed.Get("0.address").Str, "127.0.0.1:")
	expectJSON(t, gjson.Parse(setup.Run("admin", "get_call_stats").OK()), "total.[calls,errors]", "[3,3]")
}

func TestARunsCallsNameIt(t *testing.T) {
	t.Parallel()
	setup := mcptest.NewSetup(t, mcptest.Servers{"up": mcptest.NewUpstream(t).HTTP()})
	file := setup.Write("w.yaml", "name: w\nsources: {up: up.default}\nsteps: [{id: a, use: up.echo, with: {text: hi}}]")
	setup.Run("workflow", "run", file).OK()
	run := gjson.Get(setup.Run("events", "--kind", "run_started", "--json").OK(), "0.payload.run")
	expectJSON(t, records(setup), "#.run", "["+run.Raw+"]")
}

func TestTokensAndRecords(t *testing.T) {
	t.Parallel()
	setup := mcptest.NewSetup(t, mcptest.Servers{"up": mcptest.NewUpstream(t).HTTP()})
	ann := strings.TrimSpace(setup.Run("token", "create", "ann").OK())
	broker := setup.ServeHTTP()
	get := func(path, token string) gjson.Result {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, broker.URL+path, nil)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return gjson.ParseBytes(body)
	}
	setup.Run("call", "up__echo", `{"text":"owner"}`).OK()
	broker.Connect("/mcp", mcptest.Options{Header: http.Header{"Authorization": {"Bearer " + ann}}}).Call("up__echo", `{"text":"ann"}`).OK()
	expectJSON(t, get("/calls", ann), "calls.#.arguments.text", `["ann"]`)
	expectJSON(t, records(setup, "--principal", "ann"), "#.principal", `["token:ann"]`)
	mcptest.Contains(t, get("/calls/"+records(setup, "--principal", "local").Get("0.id").Str, ann).Raw, "no record")

	for range 50 {
		get("/mcp", "a-wrong-token")
	}
	rejected := records(setup, "--failed")
	if n := rejected.Get("#").Int(); n < 10 || n > 25 || strings.Contains(rejected.Raw, "a-wrong-token") {
		t.Errorf("got %s", rejected.Raw)
	}
	created := gjson.Parse(setup.Run("events", "--kind", "token_created", "--json").OK())
	expectJSON(t, created, "0.[principal,payload.subject]", `["local","token:ann"]`)
}

func TestACancelledCallIsNoFailure(t *testing.T) {
	for name, connect := range map[string]func(*testing.T, *mcptest.Setup) *mcptest.Client{
		"by a notice": connectClient,
		"by closing the request": func(_ *testing.T, setup *mcptest.Setup) *mcptest.Client {
			return setup.ServeHTTP().Connect("/mcp", mcptest.Options{Version: mcptest.Modern})
		},
	} {
		t.Run(name, func(t *testing.T) {
			up := mcptest.NewUpstream(t)
			up.Tool("hold", func(c *mcptest.Call) { <-c.Done() })
			setup := sharedSetup(t, mcptest.Servers{"a": up.Stdio()})
			pending := connect(t, setup).Start("tools/call", `{"name":"a__hold"}`)
			up.Await("tools/call")
			pending.Cancel()
			mcptest.Eventually(t, "the record", func() bool { return records(setup).Get("0.id").Exists() })
			expectJSON(t, records(setup), "0.[outcome,failed]", `["cancelled",false]`)
		})
	}
}
