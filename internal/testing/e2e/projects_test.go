package e2e

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

// projects gives a setup's config the same entry, db, in the folders a and b.
func projects(setup *mcptest.Setup, a, b mcptest.Entry) {
	all := object{}
	for name, entry := range map[string]mcptest.Entry{"a": a, "b": b} {
		all[filepath.Dir(setup.Write(name+"/.keep", ""))] = object{"mcpServers": servers{"db": entry}}
	}
	setup.Write("config.json", mcptest.JSON(object{"projects": all}))
}

// connectIn attaches a client in a folder of the setup to its shared broker.
func connectIn(t *testing.T, setup *mcptest.Setup, folder string, variables ...string) *mcptest.Client {
	t.Helper()
	cmd := setup.Command("connect", "--linger=100ms")
	cmd.Dir, cmd.Env = filepath.Dir(setup.Write(folder+"/.keep", "")), append(cmd.Env, variables...)
	return mcptest.Spawn(t, cmd, options{})
}

func sharedSetup(t *testing.T, all servers) *mcptest.Setup {
	t.Helper()
	setup := mcptest.NewSetup(t, all)
	t.Cleanup(setup.AwaitSharedBroker)
	return setup
}

func TestPinsAndSwitchesBelongToAProject(t *testing.T) {
	t.Parallel()
	a, b := mcptest.NewUpstream(t), mcptest.NewUpstream(t)
	a.Define(`{"name":"query","description":"of a","inputSchema":{"type":"object"}}`, mcptest.Text("a"))
	b.Define(`{"name":"query","description":"of b","inputSchema":{"type":"object"}}`, mcptest.Text("b"))
	setup := mcptest.NewSetup(t, nil)
	projects(setup, a.Stdio().With("pin", "enforce"), b.Stdio().With("pin", "enforce"))
	call := func(project string) mcptest.Output { return setup.Run("call", "db__query", "--project", project) }
	mcptest.Contains(t, call("a").OK()+call("b").OK(), "a\nb")
	setup.Run("call", "db__query").Fails("unknown tool")

	a.Define(`{"name":"query","description":"changed","inputSchema":{"type":"object"}}`, mcptest.Text("a"))
	setup.Run("status", "--project", "a").OK()
	call("a").Fails()
	mcptest.Contains(t, setup.Run("pin", "list").OK(), "db.default@"+filepath.Join(setup.Dir, "a"))
	setup.Run("pin", "approve", "db", "--project", "b").Fails("no such change")
	setup.Run("pin", "approve", "db", "--project", "a").OK()
	call("a").OK()

	setup.Run("admin", "disable_source", `{"id":"db"}`, "--project", "a").OK()
	call("a").Fails("disabled")
	call("b").OK()
}

func TestLoginsBelongToAProject(t *testing.T) {
	t.Parallel()
	up := mcptest.NewUpstream(t)
	up.Tool("key", func(c *mcptest.Call) { c.Text(c.Session.Env["KEY"]) })
	entry := up.Stdio().With("auth", object{"plugin": "env", "config": object{"env": object{"KEY": nil}}})
	setup := mcptest.NewSetup(t, nil)
	projects(setup, entry, entry)
	login := setup.Command("login", "db", "--project", "a")
	login.Stdin = strings.NewReader("k3y\n")
	mcptest.Run(t, login).OK()
	mcptest.Contains(t, setup.Run("call", "db__key", "--project", "a").OK(), "k3y")
	setup.Run("call", "db__key", "--project", "b").Fails("wfmcp login db.default --project " + filepath.Join(setup.Dir, "b"))
}

func TestEachClientHasItsOwnProxyAndCertificates(t *testing.T) {
	t.Parallel()
	plain, secure := mcptest.NewUpstream(t), httptest.NewTLSServer(mcptest.NewUpstream(t).HTTPHandler())
	t.Cleanup(secure.Close)
	target, err := url.Parse(plain.HTTP()["url"].(string))
	check(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Host = target.Host }})
	t.Cleanup(proxy.Close)
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	t.Cleanup(refuser.Close)
	setup := sharedSetup(t, servers{"far": {"url": "http://far.invalid" + target.Path}, "secure": {"url": secure.URL}})
	ca := setup.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))

	first := connectIn(t, setup, "a", "HTTP_PROXY="+proxy.URL, "NO_PROXY=", "SSL_CERT_FILE="+ca)
	first.Call("far__count", "").OK()
	first.Call("secure__count", "").OK()
	second := connectIn(t, setup, "a", "HTTP_PROXY="+refuser.URL, "NO_PROXY=")
	second.Call("far__count", "").Fails(0, "418")
	second.Call("secure__count", "").Fails(0, "certificate")
	connectIn(t, setup, "a", "HTTP_PROXY="+refuser.URL, "NODE_EXTRA_CA_CERTS="+ca).Call("secure__count", "").OK()
}

func TestAFileInOneClientsWorkspaceIsFollowed(t *testing.T) {
	t.Parallel()
	up := mcptest.NewUpstream(t)
	up.Tool("stage", func(c *mcptest.Call) { c.Text(c.Session.Env["STAGE"]) })
	setup := sharedSetup(t, servers{"db": up.Stdio().Set("envFile", "${workspaceFolder}/.env")})
	setup.Write("a/.env", "STAGE=one")
	setup.Write("b/.env", "STAGE=other")
	ann, bob := connectIn(t, setup, "a"), connectIn(t, setup, "b")
	equal(t, "at first", ann.Call("db__stage", "").Text()+bob.Call("db__count", "").Text(), "one1")
	setup.Write("a/.env", "STAGE=changed")
	mcptest.Eventually(t, "the new value", func() bool { return ann.Call("db__stage", "").Text() == "changed" })
	equal(t, "the other's state", bob.Call("db__count", "").Text(), "2")
}

func TestDoctorNamesWhatIsWithheld(t *testing.T) {
	t.Parallel()
	up := mcptest.NewUpstream(t)
	setup := mcptest.NewSetup(t, servers{
		"a": up.Stdio().With("exclude_tools", []string{"delete_*"}),
		"b": up.Stdio().Set("env", object{"URL": "${URL_OF_B}"}),
	})
	setup.Env = []string{"URL_OF_B=b", "MY_API_KEY=not-to-be-shown", "AWS_PROFILE=dev"}
	report := setup.Run("doctor").OK()
	mcptest.Contains(t, report, "MY_API_KEY", "URL_OF_B", `"delete_*" in exclude_tools matches no tool`)
	if strings.Contains(report, "AWS_PROFILE") || strings.Contains(report, "not-to-be-shown") {
		t.Errorf("the report says too much:\n%s", report)
	}
	mcptest.Contains(t, setup.Run("status").Stderr, `"delete_*" in exclude_tools matches no tool`)
}

func TestLogLinesBelongToAProject(t *testing.T) {
	t.Parallel()
	up := mcptest.NewUpstream(t)
	setup := sharedSetup(t, nil)
	projects(setup, up.Stdio().With("approval", "admin"), up.Stdio())
	start(connectIn(t, setup, "a"), "db__echo", "")
	connectIn(t, setup, "b").Call("db__echo", "").OK()
	const line = "a call waits for approval"
	mcptest.Eventually(t, "the line", func() bool { return strings.Contains(setup.Run("logs", "db", "--project", "a").OK(), line) })
	if other := setup.Run("logs", "db", "--project", "b").OK(); strings.Contains(other, line) {
		t.Errorf("the other project's log:\n%s", other)
	}
}

func TestACommandInTheWrongFolderNamesTheProjects(t *testing.T) {
	t.Parallel()
	up := mcptest.NewUpstream(t)
	setup := mcptest.NewSetup(t, nil)
	projects(setup, up.Stdio(), up.Stdio())
	for _, args := range [][]string{{"call", "db__echo"}, {"call", "db.default.echo", "text=a"}, {"tools", "db"}, {"remove", "db"}} {
		setup.Run(args...).Fails(filepath.Join(setup.Dir, "a"), filepath.Join(setup.Dir, "b"), "--project")
	}
}

func TestANamesakesSecretIsNotChangedByASlip(t *testing.T) {
	t.Parallel()
	up := mcptest.NewUpstream(t)
	up.Tool("key", func(c *mcptest.Call) { c.Text(c.Session.Env["KEY"]) })
	withKey := func(secret string) mcptest.Entry {
		entry := up.Stdio()
		env := object{"KEY": "${secret:" + secret + "}"}
		for name, value := range gjson.Get(mcptest.JSON(entry), "env").ForEach {
			env[name.Str] = value.Str
		}
		return entry.Set("env", env)
	}
	setup := mcptest.NewSetup(t, nil)
	projects(setup, withKey("db.KEY"), withKey("db-2.KEY"))
	set := func(name, value string, flags ...string) mcptest.Output {
		cmd := setup.Command(append([]string{"secret", "set", name}, flags...)...)
		cmd.Stdin = strings.NewReader(value)
		return mcptest.Run(t, cmd)
	}
	set("db.KEY", "the key of a").OK()
	set("db-2.KEY", "the key of b", "--project", "a").OK()
	set("db.KEY", "the new key of b", "--project", "b").Fails("uses db-2.KEY", filepath.Join(setup.Dir, "a"))
	setup.Run("secret", "remove", "db.KEY", "--project", "b").Fails("uses db-2.KEY")
	mcptest.Contains(t, setup.Run("call", "db__key", "--project", "a").OK(), "the key of a")
	set("db.KEY", "the new key of a", "--project", "a").OK()
}
