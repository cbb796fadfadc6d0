package commands

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

// sharedSetup stops whatever broker the test leaves.
func sharedSetup(t *testing.T, servers mcptest.Servers) *mcptest.Setup {
	t.Parallel()
	setup := mcptest.NewSetup(t, servers)
	t.Cleanup(func() { setup.Run("stop").OK() })
	return setup
}

func connectClient(t *testing.T, setup *mcptest.Setup) *mcptest.Client {
	return mcptest.Spawn(t, setup.Command("connect"), mcptest.Options{})
}

func brokerOf(setup *mcptest.Setup) gjson.Result {
	return gjson.Parse(setup.Run("status", "--broker", "--json").OK())
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func lacks(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			t.Errorf("%q is in:\n%s", phrase, text)
		}
	}
}

func TestLogs(t *testing.T) {
	const key, lookalike = "a-key-of-the-config-1234", "hunter2hunter2"
	up := mcptest.NewUpstream(t)
	up.Tool("say", func(c *mcptest.Call) {
		c.Session.Stderr(c.Argument("text").Str + "\n")
		c.Text("said")
	})
	setup := sharedSetup(t, mcptest.Servers{"a": up.Stdio().Set("env", mcptest.Object{"API_KEY": key}), "quiet": up.Stdio()})
	setup.Run("logs").Fails("no broker is running", "wfmcp connect")
	var followed mcptest.Buffer
	follow := setup.Command("logs", "a", "-f")
	follow.Stdout = &followed
	follower := mcptest.Start(t, follow)
	awaitLine := func(pattern string) {
		t.Helper()
		mcptest.Eventually(t, pattern, func() bool { return regexp.MustCompile(pattern).MatchString(followed.String()) })
	}
	follower.AwaitLog("waiting for one")

	client := connectClient(t, setup)
	pid := client.Call("a__pid", "").Text()
	client.Call("a__say", mcptest.JSON(mcptest.Object{"text": "with " + key + " at https://me:" + lookalike + "@example.com \x1b]0;title\x07 \u202eend"})).OK()
	awaitLine(`a\.default\[` + pid + `\]: with \[redacted\].*\\u202eend`)
	client.Call("a__crash", "").Fails(0, "exited")
	awaitLine("session failed")
	text := setup.Run("logs", "a").OK()
	mcptest.Contains(t, text, "]: last words", "wfmcp WARN: session failed")
	lacks(t, text+setup.Run("logs", "--json").OK(), key, lookalike, "\x1b", "\a", "\u202e")
	lacks(t, text, "has started")
	mcptest.Contains(t, setup.Run("logs").OK(), "the shared broker has started", "last words")
	same(t, "another server's lines", setup.Run("logs", "quiet", "--json").OK(), "[]\n")
	same(t, "lines", gjson.Get(setup.Run("logs", "-n", "1", "--json").OK(), "#").Int(), 1)
	setup.Run("logs", "quite").Fails("no server")

	setup.Run("restart").OK()
	client.Call("a__say", `{"text":"from the next broker"}`).OK()
	awaitLine("from the next broker")
	same(t, "repeats", strings.Count(followed.String(), "]: last words"), 1)

	setup.Run("stop").OK()
	stopped := setup.Run("logs")
	mcptest.Contains(t, stopped.OK()+stopped.Stderr, "the shared broker is stopping", "no broker is running; this is the end of")
	setup.Run("logs", "a").Fails("kept only while a broker runs")
}

func TestStatusRestartAndStopOfTheSharedBroker(t *testing.T) {
	up := mcptest.NewUpstream(t)
	arrived, release := make(chan struct{}), make(chan struct{})
	up.Tool("slow", func(c *mcptest.Call) {
		close(arrived)
		<-release
		c.Text("finished")
	})
	servers := mcptest.Servers{"a": up.Stdio()}
	setup := sharedSetup(t, servers)
	mcptest.Contains(t, setup.Run("status", "--wait=0").OK()+setup.Run("stop").OK(), "No broker is running.\n\nCONNECTION")
	setup.Run("restart").Fails("no broker is running")
	client := connectClient(t, setup)
	pid := client.Call("a__pid", "").Text()

	first := brokerOf(setup)
	id := first.Get("clients.0.id").Str
	same(t, "the client's process", first.Get("clients.0.pid").Int(), int64(os.Getpid()))
	same(t, "the session", first.Get(`sessions.#(pid==`+pid+`).[connection_id,state,shared,clients]|@ugly`).Raw, `["a.default","ready",false,["`+id+`"]]`)
	mcptest.Contains(t, setup.Run("status", "--wait=0").OK(), "shared broker is running: process "+first.Get("pid").Raw, first.Get("version").Str, id, pid)

	// A broken config keeps no one from looking, and keeps the broker that works.
	setup.Write("config.json", "{")
	setup.Run("restart").Fails("left running")
	same(t, "the broker", brokerOf(setup).Get("pid").Int(), first.Get("pid").Int())
	setup.Configure(servers)

	call := client.Start("tools/call", mcptest.CallParams("a__slow", ""))
	mcptest.Receive(t, "the call", arrived)
	restart := mcptest.Start(t, setup.Command("restart"))
	mcptest.Eventually(t, "the next broker", func() bool {
		next := gjson.Get(setup.Run("status", "--broker", "--json").Stdout, "pid")
		return next.Exists() && next.Int() != first.Get("pid").Int()
	})
	close(release)
	same(t, "the call in flight", call.Wait().Text(), "finished")
	same(t, "the exit status", restart.Wait(), 0)
	same(t, "a new process's count", client.Call("a__count", "").Text(), "1")

	same(t, "stopped", gjson.Get(setup.Run("stop", "--json").OK(), "stopped").Bool(), true)
	client.Request("ping", "").OK()
	setup.Run("status", "--broker").Fails("no broker is running")
	mcptest.Eventually(t, "the servers' end", func() bool { return len(up.Live()) == 0 })
	same(t, "the count after a stop", client.Call("a__count", "").Text(), "1")
}

func TestRestartOfAServer(t *testing.T) {
	up := mcptest.NewUpstream(t)
	arrived := make(chan struct{})
	up.Tool("hang", func(c *mcptest.Call) {
		close(arrived)
		<-c.Done()
	})
	setup := sharedSetup(t, mcptest.Servers{
		"a": up.Stdio(), "other": up.Stdio(), "off": up.Stdio().Set("disabled", true), "broken": {"command": "wfmcp-no-such-command"},
	})
	client, idle := connectClient(t, setup), connectClient(t, setup)
	idle.Tools()
	old, other := client.Call("a__pid", "").Text(), client.Call("other__pid", "").Text()
	call := client.Start("tools/call", mcptest.CallParams("a__hang", ""))
	mcptest.Receive(t, "the call", arrived)

	up.Tool("added", mcptest.Text("new"))
	mcptest.Contains(t, setup.Run("restart", "a", "--wait=0").OK(), "Restarted a.default")
	call.Wait().Fails(0, "the server was restarted", "may have run")
	running := brokerOf(setup).Get(`sessions.#(connection_id=="a.default")#.pid`).Raw
	now := client.Call("a__pid", "").Text()
	if now == old || !strings.Contains(running, now) || strings.Contains(running, old) {
		t.Errorf("the process was %s and is %s, of %s", old, now, running)
	}
	same(t, "another server's process", client.Call("other__pid", "").Text(), other)
	mcptest.Contains(t, strings.Join(idle.Tools(), " "), "a__added")
	mcptest.Eventually(t, "the event", func() bool {
		return strings.Contains(setup.Run("events", "--kind=connection_restarted").OK(), "a.default  by local")
	})

	setup.Run("restart", "othr").Fails(`did you mean "other"`)
	setup.Run("restart", "off").Fails("off.default is disabled")
	setup.Run("restart", "broken").Fails("wfmcp-no-such-command", "has not started again")
}

func TestStopAndRestartOfServe(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("serve cannot restart itself there")
	}
	setup := sharedSetup(t, mcptest.Servers{"a": mcptest.NewUpstream(t).Stdio()})
	broker := setup.ServeHTTP()
	before := brokerOf(setup)
	same(t, "the process", gjson.Get(setup.Run("restart", "--json").OK(), "pid").Int(), before.Get("pid").Int())
	broker.URL = broker.AwaitLog(`(?s)draining.*serving: url="?(http://[^/]+)/mcp`)[1]
	client := broker.Connect("/mcp", mcptest.Options{})
	client.Call("a__count", "").OK()
	after := brokerOf(setup)
	if !after.Get("started").Time().After(before.Get("started").Time()) || !strings.HasPrefix(after.Get("clients.0.address").Str, "127.0.0.1:") {
		t.Errorf("before: %s\nafter: %s", before, after)
	}
	setup.Run("stop").OK()
	same(t, "the exit status", broker.Wait(), 0)

	own := setup.ServeStdio(mcptest.Options{})
	setup.Run("restart").Fails("restart it from that client")
	own.Call("a__count", "").OK()
	setup.Run("stop").OK()
	same(t, "the exit status", own.Process.Wait(), 0)
}

func post(t *testing.T, url, body string, headers ...string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func TestUI(t *testing.T) {
	up := mcptest.NewUpstream(t)
	setup := sharedSetup(t, mcptest.Servers{"a": up.Stdio().Set("env", mcptest.Object{"WHO": "${ONLY_THE_COMMAND}"})})
	setup.Env = append(setup.Env, "ONLY_THE_COMMAND=has this")
	opened := setup.Run("ui", "--no-browser")
	mcptest.Contains(t, opened.Stderr, "started the shared broker")
	page, code, _ := strings.Cut(strings.TrimSpace(opened.OK()), "#link=")
	redeem, api := `{"code":"`+code+`"}`, page+"api/wf.admin.send_request"
	const call = `{"method":"tools/call","connection_id":"a","name":"env","arguments":{"name":"WHO"}}`

	refused := func(what string, want int, url, body string, headers ...string) {
		t.Helper()
		status, _ := post(t, url, body, headers...)
		same(t, what, status, want)
	}
	refused("the broker's own user, without a link", http.StatusForbidden, api, call)
	refused("the code as a token", http.StatusForbidden, api, call, "Authorization", "Bearer "+code)
	refused("another page's request", http.StatusForbidden, page+"link", redeem, "Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site")
	refused("another name for the address", http.StatusForbidden, page+"link", redeem, "Host", "example.com")
	refused("MCP", http.StatusNotFound, strings.TrimSuffix(page, "ui/")+"mcp", "{}")
	_, reply := post(t, page+"link", redeem)
	token := gjson.Get(reply, "token").Str
	refused("a second use", http.StatusForbidden, page+"link", redeem)
	_, reply = post(t, api, call, "Authorization", "Bearer "+token)
	mcptest.Contains(t, reply, "has this")

	// The dashboard gives MCP clients no admin tools, and leaves its secrets nowhere.
	lacks(t, strings.Join(connectClient(t, setup).Tools(), " "), "admin")
	lacks(t, setup.Run("logs").OK()+setup.Run("events", "--json").OK()+setup.Run("calls", "--json").OK(), code, token)
	mcptest.Contains(t, gjson.Get(setup.Run("ui", "--json").OK(), "url").Str, page+"#link=")
	setup.Run("ui", "--port=1").Fails("already")
}

func TestToolsResourcesAndPrompts(t *testing.T) {
	const key = "a-key-of-the-config-1234"
	up, plain := mcptest.NewUpstream(t), mcptest.NewUpstream(t)
	up.Instructions = "12345678"
	up.DropTools()
	up.Define(strings.ReplaceAll(`{"name":"find","description":"Finds.\u001b[2J\u009b With `+key+`","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object",
		"properties":{"query":{"type":"string","description":"What to find."},"limit":{"type":"integer","default":10},"order":{"enum":["new","old"]},
		"tags":{"type":"array","items":{"type":"string"}}},"required":["query"]}}`, "\n", ""), func(c *mcptest.Call) { c.Text(c.Get("params.arguments").Raw) })
	up.Handle("prompts/list", mcptest.Result(`{"prompts":[{"name":"review","arguments":[{"name":"number","required":true},{"name":"tone"}]}]}`))
	up.Handle("prompts/get", func(c *mcptest.Call) {
		c.Result(`{"messages":[{"role":"user","content":{"type":"text","text":` + mcptest.JSON(c.Get("params.arguments").Raw) + `}}]}`)
	})
	up.Handle("resources/list", mcptest.Result(`{"resources":[{"uri":"a://text","name":"text"},{"uri":"a://image","name":"image"},{"uri":"test://count","name":"n"}]}`))
	up.Handle("resources/read", func(c *mcptest.Call) {
		content := map[string]string{"a://text": `"text":"one\u001b[2Jtwo"`, "a://image": `"mimeType":"image/png","blob":"AAEC/w=="`, "test://count": `"text":"of a"`}
		c.Result(fmt.Sprintf(`{"contents":[{"uri":%s,%s}]}`, c.Get("params.uri").Raw, content[c.Get("params.uri").Str]))
	})
	plain.DropTools()
	plain.Define(`{"name":"t","description":"é234","inputSchema":{ "type": "object" }}`, mcptest.Text(""))
	setup := sharedSetup(t, mcptest.Servers{"a": up.Stdio().Set("env", mcptest.Object{"API_KEY": key}), "b": plain.Stdio()})
	setup.ServeHTTP()

	t.Run("tools", func(t *testing.T) {
		same(t, "the tools of one", gjson.Get(setup.Run("tools", "a", "--json", "--wait=1m").OK(), "#.name|@ugly").Raw, `["a__find"]`)
		same(t, "processes of the other", len(plain.Sessions()), 0)
		setup.Run("tools", "c").Fails(`no server "c"`)
		costs := gjson.Parse(setup.Run("tools", "--cost", "--json", "--wait=1m").OK())
		// b__t, 234 and {"type":"object"} are 24 ASCII characters, and é is a token of its own.
		same(t, "the smaller server", costs.Get("servers.1.[connection_id,tokens]").Raw, `["b.default",7]`)
		same(t, "the sum", costs.Get("tokens").Int(), 7+2+costs.Get("servers.0.tools.0.tokens").Int())
		mcptest.Contains(t, setup.Run("tools", "--cost").OK(), "a__find", "(its instructions)", "one token for every 4")
	})
	t.Run("call", func(t *testing.T) {
		help := setup.Run("call", "a__find", "--help").OK()
		mcptest.Contains(t, help, "wfmcp call a__find query=… [KEY=VALUE...]", "query (string; required)\n      What to find.", "limit (integer; default 10)", "changes nothing")
		lacks(t, help+setup.Run("call", "a.find", "-h", "--json").OK(), key, "\x1b", "\u009b")
		mcptest.Contains(t, setup.Run("call", "--help").OK(), "Call a tool by its listed")
		same(t, "the arguments", setup.Run("call", "a__find", "query=007", "limit=9007199254740993", "tags=1", "tags=a=b").OK(),
			`{"query":"007","limit":9007199254740993,"tags":["1","a=b"]}`+"\n")
		same(t, "JSON", setup.Run("call", "a__find", `{"other":"a=b"}`).OK(), `{"other":"a=b"}`+"\n")
		setup.Run("call", "a__find", "query=x", "limt=1").Fails(`did you mean "limit"`, "wfmcp call a__find --help")
		setup.Run("call", "a__fnd", "query=x").Fails(`did you mean "a__find"`)
	})
	t.Run("resources", func(t *testing.T) {
		listed := gjson.Parse(setup.Run("resources", "a", "--json").OK())
		same(t, "a URI that two servers have", setup.Run("read", listed.Get("2.uri").Str).OK(), "of a\n")
		same(t, "a template", listed.Get("3.template").Bool(), true)
		same(t, "text", setup.Run("read", "a://text").OK(), `one\x1b[2Jtwo`+"\n")
		mcptest.Contains(t, setup.Run("read", "a://image").OK(), "4 bytes of image/png")
		setup.Run("read", "a://image", "-o", "image.png").OK()
		saved, _ := os.ReadFile(filepath.Join(setup.Dir, "image.png"))
		same(t, "the file", string(saved), "\x00\x01\x02\xff")
		setup.Run("read", "wfmcp://b.default/none://x").Fails("not found", "wfmcp resources")
	})
	t.Run("prompts", func(t *testing.T) {
		mcptest.Contains(t, setup.Run("prompts").OK(), "a__review", "number [tone]", "b__count")
		same(t, "the messages", setup.Run("prompt", "a__review", "number=42").OK(), "user:\n  {\"number\":\"42\"}\n")
	})
	t.Run("completion", func(t *testing.T) {
		for typed, want := range map[string]string{
			"call a__find q": "query=", "call a__find order=n": "order=new", "logs a": "a.default", "read a://t": "a://text", "prompt a": "a__review",
		} {
			offered, _, _ := strings.Cut(setup.Run(append([]string{"__complete"}, strings.Fields(typed)...)...).OK(), "\n:")
			same(t, strconv.Quote(typed), offered, want)
		}
	})
}

func TestUIMakesTheFirstConfig(t *testing.T) {
	t.Parallel()
	setup, home := mcptest.NewSetup(t, nil), t.TempDir()
	setup.Env = append(setup.Env, "WFMCP_CONFIG=", "HOME="+home, "XDG_CONFIG_HOME=", "AppData="+home)
	t.Cleanup(func() { setup.Run("stop").OK() })
	opened := setup.Run("ui", "--no-browser")
	mcptest.Contains(t, opened.OK(), "#link=")
	mcptest.Contains(t, opened.Stderr, "made the empty config "+home)

	up := mcptest.NewUpstream(t)
	up.Tool("greet", mcptest.Text("hi"))
	setup.Run("add", "first", fmt.Sprint(up.HTTP()["url"])).OK()
	lacks(t, setup.Run("ui", "--no-browser").Stderr, "made the empty config")
	mcptest.Contains(t, setup.Run("tools").OK(), "first__greet")
}

// startWaiting starts a command with a server that lists its tools only when told.
// It returns once the command has said that it waits.
func startWaiting(t *testing.T, args ...string) (cmd *exec.Cmd, stdout *strings.Builder, asked *mcptest.Call) {
	slow, calls := mcptest.NewUpstream(t), make(chan *mcptest.Call, 1)
	slow.Handle("tools/list", func(c *mcptest.Call) {
		calls <- c
		<-t.Context().Done()
	})
	quick := mcptest.NewUpstream(t)
	quick.Tool("early", func(*mcptest.Call) {})
	setup := sharedSetup(t, mcptest.Servers{"slow": slow.Stdio(), "quick": quick.Stdio(), "broken": mcptest.Entry{"command": "no-such-command"}})
	cmd, stdout = setup.Command(args...), new(strings.Builder)
	cmd.Stdout = stdout
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	notice, _ := bufio.NewReader(stderr).ReadString('\n')
	mcptest.Contains(t, notice, "waiting for ", "slow.default")
	return cmd, stdout, mcptest.Receive(t, "the list", calls)
}

func TestCommandsWaitForAFirstStartAndSaySo(t *testing.T) {
	for _, args := range [][]string{{"tools"}, {"call", "late", "--help"}} {
		t.Run(args[0], func(t *testing.T) {
			cmd, stdout, asked := startWaiting(t, args...)
			asked.Result(`{"tools":[{"name":"late","inputSchema":{"type":"object"}}]}`)
			if err := cmd.Wait(); err != nil {
				t.Error(err)
			}
			mcptest.Contains(t, stdout.String(), "slow__late")
		})
	}
}

func TestAnInterruptedListingFails(t *testing.T) {
	cmd, stdout, _ := startWaiting(t, "tools", "--json")
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Skip(err)
	}
	if err := cmd.Wait(); err == nil || stdout.Len() > 0 {
		t.Errorf("got %v, and %q", err, stdout)
	}
}
