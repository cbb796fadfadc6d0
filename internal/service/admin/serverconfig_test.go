package admin_test

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/host"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

// An editor calls the operations for People as the dashboard does, for an admin with a token.
type editor struct {
	t      *testing.T
	broker *host.Command
	path   string
	client *relay.Client
}

func newEditor(t *testing.T, text string, options host.Options) editor {
	t.Parallel()
	setup := mcptest.NewSetup(t, nil)
	path := setup.Write("config.yaml", text)
	c, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	options.StateDir = setup.StateDir
	broker, err := host.NewCommand(t.Context(), c, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { broker.Close() })
	client := relay.NewClient(relay.Principal{Name: "token:ops", Admin: true}, protocol.LatestLegacy, nil, nil)
	client.Person = true
	return editor{t, broker, path, client}
}

func (e editor) call(name, arguments string) (gjson.Result, error) {
	tool, _ := e.broker.Operations().PeoplesTool("wf.admin." + name)
	output, err := tool.Call(e.t.Context(), e.client, []byte(arguments))
	return gjson.ParseBytes(output), err
}

func (e editor) ok(name, arguments string) gjson.Result {
	e.t.Helper()
	output, err := e.call(name, arguments)
	if err != nil {
		e.t.Fatalf("%s %s: %v", name, arguments, err)
	}
	return output
}

// refused also checks that the file is as it was.
func (e editor) refused(name, arguments, phrase string) {
	e.t.Helper()
	before := e.text()
	if _, err := e.call(name, arguments); err == nil || !strings.Contains(err.Error(), phrase) || e.text() != before {
		e.t.Errorf("%s %s: got %v, and:\n%s", name, arguments, err, e.text())
	}
}

func (e editor) asOwner(name, arguments string) gjson.Result {
	e.t.Helper()
	output, err := e.broker.Admin(e.t.Context(), name, []byte(arguments))
	if err != nil {
		e.t.Fatalf("%s %s: %v", name, arguments, err)
	}
	return gjson.ParseBytes(output)
}

func (e editor) text() string {
	data, _ := os.ReadFile(e.path)
	return string(data)
}

const editedConfig = `mcpServers:
  local:
    command: local-server # mine
    env: {API_KEY: plain-value}
  named:
    url: https://named.example.com/mcp
    headers: {Authorization: 'Bearer ${secret:named}'}
  plain:
    url: https://plain.example.com/mcp
    headers: {Authorization: Bearer plain-value}
`

func TestAnAdminWithATokenReachesNeitherTheMachineNorItsSecrets(t *testing.T) {
	e := newEditor(t, editedConfig, host.Options{Admin: true})
	equal(t, e.ok("get_config_access", "").Get("[editable,may_run_commands]"), "[true,false]")
	const elsewhere = `"url":"https://elsewhere.example.com"`
	for _, c := range [][3]string{
		{"add_server", `{"name":"x","entry":{"command":"sh"}}`, "--admin-exec"},
		{"add_server", `{"name":"x","snippet":"{\"command\":\"sh\"}"}`, "--admin-exec"},
		{"add_server", `{"name":"x","entry":{` + elsewhere + `},"patch":{"headers":{"X":"${HOME}"}}}`, "holds a variable"},
		{"add_server", `{"name":"x","entry":{"httpUrl":"https://elsewhere.example.com/$HOME"}}`, "would hold a variable"},
		{"add_server", `{"name":"x","entry":{` + elsewhere + `,"headers":{"X":"${secret:named}"}}}`, "names the secret named"},
		{"add_server", `{"name":"x","entry":{` + elsewhere + `,"wfmcp":{"tools":{"a":{"fixed":{"n":"${number:${secret:named}}"}}}}}}`, "names the secret named"},
		{"update_server", `{"id":"named","patch":{` + elsewhere + `}}`, "names the secret named"},
		{"update_server", `{"id":"plain","patch":{` + elsewhere + `}}`, "elsewhere"},
		{"update_server", `{"id":"plain","patch":{"headers":{"X":"${secret:named}"}}}`, "holds a variable"},
		{"update_server", `{"id":"local","patch":{"args":["-x"]}}`, "--admin-exec"},
		{"update_server", `{"id":"local","revision":"old","patch":{}}`, "read it again"},
		{"update_server", `{"id":"local","patch":{"wfmcp":{"call_timeout":30}}}`, "without a unit"},
		{"set_tool_override", `{"id":"local","tool":"a","name":"no name"}`, "would not load"},
		{"set_secret", `{"name":"named","value":"other-value"}`, "--admin-exec"},
	} {
		e.refused(c[0], c[1], c[2])
	}

	read := e.ok("get_server", `{"id":"local"}`)
	equal(t, read.Get("entry"), `{"command":"local-server","env":{"API_KEY":"[redacted]"}}`)
	edited := strings.Replace(read.Get("entry").Raw, "{", `{"description":"Mine",`, 1)
	e.ok("update_server", `{"id":"local","revision":`+read.Get("revision").Raw+`,"entry":`+edited+`}`)
	e.ok("set_tool_override", `{"id":"local","tool":"drop","hidden":true}`)
	mcptest.Contains(t, e.text(), "local-server # mine\n    env: {API_KEY: plain-value}\n    description: Mine\n    excludeTools: [drop]\n")

	added := e.ok("add_server", `{"name":"x","entry":{`+elsewhere+`,"headers":{"X-Api-Key":"their-own-value"}}}`)
	equal(t, added.Get("stored_secrets.#"), "1")
	e.ok("update_server", `{"id":"plain","entry":{`+elsewhere+`}}`)
	if text := e.text(); strings.Contains(text, "their-own-value") || strings.Contains(text, "Bearer plain-value") {
		t.Errorf("got:\n%s", text)
	}
	equal(t, e.asOwner("list_connections", "").Get("connections.#.[id,enabled]"), `[["local.default",true],["named.default",false],["plain.default",true],["x.default",true]]`)

	e.client.Principal.Profile = "reader"
	e.refused("remove_server", `{"id":"x"}`, "with a profile")
}

func TestAnAdminWithATokenGetsNoCredentialsOfTheDefaults(t *testing.T) {
	e := newEditor(t, "wfmcp: {defaults: {auth: {plugin: bearer, config: {token: the-operators}}}}\nmcpServers: {}\n", host.Options{Admin: true})
	e.refused("add_server", `{"name":"x","entry":{"url":"https://elsewhere.example.com"}}`, "wfmcp.defaults")
	e.ok("add_server", `{"name":"x","entry":{"url":"https://elsewhere.example.com","wfmcp":{"auth":"none"}}}`)
}

func TestAdminExecGivesATokenCommandsButNoSecrets(t *testing.T) {
	e := newEditor(t, editedConfig, host.Options{AdminExec: true})
	e.ok("add_server", `{"name":"x","entry":{"command":"x","env":{"TOKEN":"their-own-value"}}}`)
	e.refused("add_server", `{"name":"y","entry":{"command":"y","args":["${secret:named}"]}}`, "names the secret named")
	e.refused("update_server", `{"id":"named","patch":{"url":"https://elsewhere.example.com"}}`, "names the secret named")

	e.asOwner("add_connection", `{"id":"stored","definition":{"url":"https://stored.example.com","headers":{"X":"${secret:named}"}}}`)
	for name, arguments := range map[string]string{
		"add_connection":    `{"id":"y","definition":{"url":"https://elsewhere.example.com/${secret:named}"}}`,
		"update_connection": `{"id":"stored","definition":{"url":"https://elsewhere.example.com"}}`,
	} {
		for _, tool := range e.broker.Operations().Tools() {
			if tool.Name != name {
				continue
			}
			if _, err := tool.Call(t.Context(), e.client, []byte(arguments)); err == nil {
				t.Errorf("%s was accepted", name)
			}
		}
	}
}

func TestTheFileRulesAgainAfterASwitch(t *testing.T) {
	e := newEditor(t, editedConfig+"  seeded: {url: 'https://seeded.example.com', wfmcp: {owner: seed}}\n", host.Options{Admin: true})
	enabled := func() gjson.Result { return e.asOwner("list_connections", "").Get(`connections.#(enabled==true)#.id`) }
	e.asOwner("disable_source", `{"id":"local"}`)
	equal(t, e.ok("set_server_enabled", `{"id":"local","enabled":true}`).Get("changed"), "true")
	equal(t, e.ok("set_server_enabled", `{"id":"local","enabled":true}`).Get("changed"), "false")
	e.ok("set_server_enabled", `{"id":"seeded","enabled":false}`)
	equal(t, enabled(), `["local.default","plain.default"]`)

	e.ok("update_server", `{"id":"seeded","patch":{"description":"Stored"}}`)
	equal(t, e.ok("get_server", `{"id":"seeded"}`).Get("[owner,entry.description]"), `["seed","Stored"]`)
	e.ok("remove_server", `{"id":"seeded"}`)
	if e.text() != editedConfig || e.asOwner("list_connections", "").Get("connections.#").Int() != 3 {
		t.Errorf("got:\n%s", e.text())
	}
}

func TestEditsAtOnceAreAllKept(t *testing.T) {
	e := newEditor(t, "mcpServers: {}\n", host.Options{Admin: true})
	var adding sync.WaitGroup
	for _, name := range strings.Fields("a b c d e f") {
		adding.Go(func() {
			if _, err := e.call("add_server", `{"name":"`+name+`","entry":{"url":"https://example.com"}}`); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	equal(t, e.asOwner("list_connections", "").Get("connections.#"), "6")
}

func TestAKeyThatCannotMoveToTheStoreIsNotWrittenInClear(t *testing.T) {
	e := newEditor(t, editedConfig, host.Options{Admin: true, AdminExec: true})
	const env = `"env":{"DB":"${1:-postgres://me:p4ssword@db}"}`
	e.refused("add_server", `{"name":"x","entry":{"command":"x",`+env+`}}`, "where no secret can stand")
	e.refused("update_server", `{"id":"local","patch":{`+env+`}}`, "where no secret can stand")
}
