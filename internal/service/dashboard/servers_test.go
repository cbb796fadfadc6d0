//go:build unix

package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"

	"github.com/chromedp/chromedp/kb"
	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

func row(key string) string { return fmt.Sprintf("[data-server=%q]", key) }

func (s scene) config() gjson.Result {
	s.t.Helper()
	data, err := os.ReadFile(s.setup.ConfigPath)
	if err != nil {
		s.t.Fatal(err)
	}
	return gjson.ParseBytes(data)
}

func (s scene) servers() {
	s.open("servers")
	shop := "shop.default@" + s.project
	for _, key := range []string{"notes.default", "broken.default", "silent.default", "tracker.default", shop} {
		s.click(row(key)+" button", "Check")
	}
	s.shows(row("broken.default"), "failed", "no-such-command")
	s.shows(row("notes.default"), "tools")
	s.shows(row("tracker.default"), "needs a login")
	s.shows(fmt.Sprintf("[aria-label=%q] ", s.project)+row(shop), "tools")

	// A further try of a server that has timed out is under way, and it still has failed.
	s.shows(row("silent.default"), "failed", "did not answer within 1s")
	tries := len(s.silent.Received("initialize"))
	s.click(row("silent.default")+" button", "Check")
	mcptest.Eventually(s.t, "another try", func() bool { return len(s.silent.Received("initialize")) > tries })
	list, _ := expect(s.t, 200, s.url+"/ui/api/wf.admin.list_servers", "{}")
	if state := gjson.Get(list, `#(id=="silent.default").state`).Str; state != "failed" {
		s.t.Errorf("the server is %s", state)
	}
	s.seen("servers")

	s.doubleClick(find(row(shop), "disabled"), row(shop)+" [role=switch]")
	s.setup.Run("call", "shop__echo", "--project", s.project).Fails("disabled")
	s.keys(row(shop)+" [role=switch]", " ")
	s.shows(row(shop) + " [aria-checked=true]")
	s.click(".tiles a", "Failed")
	s.counts("[data-server]", 2)
}

func (s scene) server() {
	client := mcptest.Dial(s.t, s.url+"/mcp", mcptest.Options{})
	client.Call("notes__echo", "").OK()
	pid := func() string { return fmt.Sprint("pid ", s.notes.Live()[len(s.notes.Live())-1].PID) }
	before := pid()
	s.open("servers")
	s.click(row("notes.default") + " a.name")
	s.shows("[aria-label=About] code", s.config().Get("mcpServers.notes.command").Str)
	s.shows("[aria-label=Confinement]", "Not confined")
	s.shows("[aria-label=Processes] tbody tr", before, "local")
	s.shows(".log", "ready "+markup)
	s.shows("[aria-label='Token cost'] li:first-child", "search")
	s.seen("server")
	s.click("button", "Restart")
	s.lacks("[aria-label=Processes]", before)
	client.Call("notes__echo", "").OK()
	if pid() == before {
		s.t.Error("the process is the same")
	}
	s.shows("[aria-label=Processes]", pid())
}

func (s scene) add(way string, fields ...string) {
	s.t.Helper()
	s.open("add?way=" + way)
	for i := 0; i < len(fields); i += 2 {
		s.fill(fields[i], fields[i+1])
	}
}

func (s scene) remove(name string) {
	s.t.Helper()
	s.click("button", "Remove")
	s.click("dialog .danger")
	s.shows("h1", "Servers")
	if s.config().Get("mcpServers." + name).Exists() {
		s.t.Errorf("the config still has %s", name)
	}
}

func (s scene) confinement() {
	if runtime.GOOS != "linux" {
		s.t.Skip("refused hosts are tested on Linux")
	}
	listener := httptest.NewServer(http.NotFoundHandler())
	defer listener.Close()
	address := listener.Listener.Addr().String()
	memory := official(s.t, "memory")["args"].([]string)[0]
	entry := mcptest.Entry{"command": "node", "args": []string{"-e", "fetch('" + listener.URL + "').then(() => import(process.argv[1]))", memory}}.
		With("sandbox", mcptest.Object{"network": []string{"api.example.com"}})
	s.add("json", "/snippet", mcptest.JSON(mcptest.Object{"mcpServers": mcptest.Servers{"boxed": entry}}))
	s.submit()
	s.shows("[aria-label=Confinement]", "api.example.com", "Refused within the last day: "+address)
	s.seen("confined")
	s.remove("boxed")
}

func (s scene) addAndEdit() {
	remote := mcptest.NewUpstream(s.t)
	s.add("url", "/name", "notes", "/url", fmt.Sprint(remote.HTTP()["url"]))
	s.submit()
	s.shows("form [role=alert]", "has a server notes already; choose another name, or edit or remove that one")
	s.open("servers")

	s.add("url", "/name", "docs", "/url", fmt.Sprint(" ", remote.HTTP()["url"], " "))
	s.click("[aria-label='Add entry: headers']")
	s.fill("/headers/0:name", "X-Api-Key")
	s.fill("/headers/0", "key-of-the-docs-1234")
	s.seen("add")
	s.submit()
	s.shows("[aria-label=About]", "X-Api-Key", "tools")

	s.click("button", "Edit")
	s.fill("/description", "The manuals.")
	s.fill("/url", "no url")
	s.click("dialog [type=submit]")
	s.shows("dialog [role=alert]", "url")
	s.seen("edit")
	s.fill("/url", fmt.Sprint(remote.HTTP()["url"]))
	s.click("dialog [type=submit]")
	s.shows(".heading", "The manuals.")
	s.client().Call("docs__echo", "").OK()
	if key := remote.Await("tools/call").Header.Get("X-Api-Key"); key != "key-of-the-docs-1234" {
		s.t.Errorf("the server got the key %q", key)
	}
	s.remove("docs")

	memory := official(s.t, "memory")
	s.add("command&project="+s.project, "/name", "memory", "/command", "node --no-warnings")
	s.click("[aria-label='Add item: args']")
	s.fill("/args/0", memory["args"].([]string)[0])
	s.submit()
	s.shows("[aria-label=About]", s.project, "node --no-warnings /", "server-memory", "9 tools")
	s.remove("memory")
}

func (s scene) missingSecret() {
	const key = "key-of-the-wiki-1234"
	entry := mcptest.NewUpstream(s.t).HTTP().Set("headers", mcptest.Object{"X-Api-Key": "<YOUR_API_KEY>"})
	s.add("json", "/snippet", mcptest.JSON(mcptest.Servers{"wiki": entry}))
	s.submit()
	s.shows("h1", "wiki", "failed")
	s.shows(".notice", "choose Edit")
	s.click("button", "Edit")
	s.fill("/headers/0", key)
	s.click("dialog [type=submit]")
	s.lacks("h1", "failed")
	s.client().Call("wiki__echo", "").OK()
	if strings.Contains(s.config().Raw, key) {
		s.t.Error("the key is in the config")
	}
	s.remove("wiki")
}

func (s scene) registry() {
	remote := mcptest.NewUpstream(s.t)
	registry := mcptest.MCPRegistry(s.t, mcptest.JSON(mcptest.Object{
		"name": "com.example/tides", "title": "Tides", "description": "Tide tables. " + markup, "version": "1.2.0",
		"remotes": []mcptest.Object{{"type": "streamable-http", "url": remote.HTTP()["url"], "headers": []mcptest.Object{
			{"name": "X-Harbour", "description": "Your harbour.", "isRequired": true},
		}}},
	}))

	// A link only fills in the form.
	s.open("add?way=registry&q=tides&registry=" + registry.URL)
	s.shows(".empty", "Search a registry")
	s.submit()
	s.click("a.item", "Tides")
	s.click(".detail [type=submit]")
	s.shows(".fault", "This is required")
	s.seen("registry")
	s.keys(".detail [aria-invalid=true]", "Bergen"+kb.Enter)
	s.shows("[aria-label=About]", "X-Harbour", "tools")
	s.remove("tides")
}
