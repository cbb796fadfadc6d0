package e2e

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

func TestEditsReachARunningBroker(t *testing.T) {
	s := newShell(t)
	const original = "# Mine.\n\nmcpServers: {} # none yet\n"
	s.Write(".config/wfmcp/config.yaml", original)
	cmd := s.Command("serve")
	cmd.Dir = filepath.Join(s.Dir, s.folder)
	client := mcptest.Spawn(t, cmd, mcptest.Options{})
	served := func(tool string) bool { return slices.Contains(client.Tools(), tool) }
	careless, keys := carelessServer(t)

	// A README's placeholder becomes a secret to set, and a key of several lines arrives whole.
	env := mcptest.Object{"SERVICE_KEY": "<YOUR_KEY>"}
	for name, value := range gjson.Get(mcptest.JSON(careless), "env").ForEach {
		env[name.Str] = value.Str
	}
	snippet := mcptest.JSON(mcptest.Object{"mcpServers": mcptest.Servers{"a": careless.Set("env", env).With("interceptors", []mcptest.Object{{"plugin": "redact"}})}})
	mcptest.Contains(t, s.pipe(snippet, "add").Stderr, "wfmcp secret set a.SERVICE_KEY")
	key := "a first line, " + canary + "\n\nand a second, " + canary
	s.pipe(key+"\n", "secret", "set", "a.SERVICE_KEY").OK()
	if text := client.Call("a__sign_in", "").OK().Raw; strings.Contains(text, canary) || !strings.Contains(text, "has expired") {
		t.Errorf("behind the redact interceptor: %s", text)
	}
	equal(t, "the key", mcptest.Receive(t, "the key", keys), key)
	s.run("logout", "--all").OK()
	equal(t, "secrets after a logout", s.json("secret", "list").Get("#.[name,set,used_by]|@ugly").Raw, `[["a.SERVICE_KEY",true,["a.default"]]]`)
	mcptest.Contains(t, s.run("__complete", "secret", "remove", "a").OK(), "a.SERVICE_KEY")

	s.run("disable", "a").OK()
	equal(t, "served when disabled", served("a__echo"), false)
	s.run("enable", "a").OK()
	s.run("disable", "a", "--project", ".").OK()
	equal(t, "served when disabled in the project", served("a__echo"), false)
	s.run("enable", "a", "--project", ".").OK()
	awaitTools(t, client, "a__echo")
	s.run("secret", "remove", "a.SERVICE_KEY").OK()
	client.Call("a__echo", "").Fails(0, "wfmcp secret set a.SERVICE_KEY")

	remote := mcptest.NewUpstream(t)
	address := remote.HTTP()["url"].(string)
	added := s.json("add", "b", address, "--project", ".", "--header", "Authorization: Bearer "+canary+"-header")
	equal(t, "the addition", added.Get("[stored_secrets,check.status.state]|@ugly").Raw, `[["b.Authorization"],"ready"]`)
	client.Call("b__echo", "").OK()
	s.noFileHolds(canary)

	for want, args := range map[string][]string{
		"--replace":             {"add", "a", address},
		"a command goes after":  {"add", "c", "npx", "server"},
		"'y' in -y; a command":  {"add", "c", "npx", "-y", "server"},
		"leave out the quotes":  {"add", "c", "--", "npx -y server"},
		"no connection id":      {"add", "my server", address},
		"no http or https URL":  {"add", "c", "ftp://example.com"},
		"nothing to confine":    {"add", "c", address, "--sandbox"},
		"no server was given":   {"add", "c"},
		"out of your shell's":   {"secret", "set", "name", canary},
		"the secret is empty":   {"secret", "set", "name"},
		"leave out --project":   {"remove", "a", "--project", "."},
		"has no server unknown": {"enable", "unknown"},
	} {
		s.run(args...).Fails(want)
	}
	s.run("add", "c", "--", "no-such-program").Fails("not found", "wfmcp remove c")
	for _, name := range []string{"a", "b", "c"} {
		s.run("remove", name).OK()
	}
	equal(t, "the config", s.read(s.ConfigPath), original)
	equal(t, "served when removed", served("b__echo"), false)
}

func TestAddFromARegistry(t *testing.T) {
	s := newShell(t)
	const name = "@modelcontextprotocol/server-filesystem"
	version := gjson.Get(s.read(filepath.Join(mcptest.NodeModules(t), name, "package.json")), "version").Str
	remote := mcptest.NewUpstream(t)
	registry := mcptest.MCPRegistry(t, mcptest.JSON(mcptest.Object{
		"name": "io.github.example/files", "version": "1.0.0", "description": "Reads \x1b[2Jfiles",
		"packages": []mcptest.Object{{
			"registryType": "npm", "registryBaseUrl": mcptest.NPMRegistry(t).URL, "identifier": name, "version": version, "transport": mcptest.Object{"type": "stdio"},
			"packageArguments":     []mcptest.Object{{"type": "positional", "valueHint": "folder", "format": "filepath", "isRequired": true}},
			"environmentVariables": []mcptest.Object{{"name": "LICENCE", "isRequired": true, "isSecret": true}},
		}},
		"remotes": []mcptest.Object{{
			"type": "streamable-http", "url": remote.HTTP()["url"], "headers": []mcptest.Object{{"name": "X-Team", "isRequired": true}},
		}},
	})).URL

	mcptest.Contains(t, s.run("registry", "search", "files", "--registry", registry).OK(), "io.github.example/files", "npm,http", "Reads [2Jfiles")
	mcptest.Contains(t, s.run("registry", "show", "io.github.example/files", "--registry", registry).OK(), "--input LICENCE (secret)")
	from := []string{"--from", "io.github.example/files@1.0.0", "--registry", registry}
	s.run(append([]string{"add"}, from...)...).Fails("it needs folder, LICENCE")
	s.run(append([]string{"add", "hosted", "--via", "http", "--header", "X-Team: blue"}, from...)...).OK()
	mcptest.Contains(t, s.read(s.ConfigPath), "X-Team: blue")
	if runtime.GOOS != "linux" {
		return // where confinement has not been run
	}

	s.Write("project/docs/a.txt", "inside")
	added := s.pipe("docs\n"+canary+"-licence\n", append([]string{"add"}, from...)...).OK()
	mcptest.Contains(t, added, "It is confined", "files__read_text_file")
	mcptest.Contains(t, s.read(s.ConfigPath), name+"@"+version, "pin: enforce", "${secret:files.LICENCE}")
	docs := filepath.Join(s.Dir, s.folder, "docs")
	s.run("call", "files__write_file", mcptest.JSON(mcptest.Object{"path": filepath.Join(docs, "a.txt"), "content": "x"})).Fails()
	equal(t, "the file that it may only read", s.read(filepath.Join(docs, "a.txt")), "inside")
	s.noFileHolds(canary)
}

func TestImportTakesTheProjectThatItIsGiven(t *testing.T) {
	s := newShell(t)
	s.servers("other/.cursor/mcp.json", mcptest.Servers{"theirs": {"command": "theirs"}})
	s.servers("project/.cursor/mcp.json", mcptest.Servers{"ours": {"command": "ours"}})
	equal(t, "the servers", s.json("import", "--dry-run", "--project", "../other").Get("files.#.servers.#.name|@flatten").Raw, `["theirs"]`)
}

func TestAnEditWarnsOfAGuardThatMatchesNoTool(t *testing.T) {
	t.Parallel()
	setup := mcptest.NewSetup(t, servers{"db": mcptest.NewUpstream(t).Stdio()})
	guard := func(tool string) string {
		patch := object{"wfmcp": object{"tools": object{tool: object{"approval": "admin"}}}}
		return gjson.Get(setup.Run("admin", "update_server", mcptest.JSON(object{"id": "db", "patch": patch})).OK(), "warnings").String()
	}
	equal(t, "warnings of the tool's own name", guard("count"), "")
	const withoutPrefix = `leave out the server's name, and write \"echo\"`
	mcptest.Contains(t, guard("db__echo"), withoutPrefix)
	setup.Run("tools").OK()
	mcptest.Contains(t, guard("ecoh"), withoutPrefix, `did you mean \"echo\"`)
}
