package importer

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A desk is a home folder and a project, in which the test runs.
type desk struct {
	Machine
	t    *testing.T
	root string

	portable []string
	approve  func(Source, Step, string) bool
}

func newDesk(t *testing.T, archive string) *desk {
	root := must(filepath.EvalSymlinks(t.TempDir()))
	home := filepath.Join(root, "home")
	d := &desk{t: t, root: root, Machine: Machine{
		OS: "linux", Home: home, ConfigDir: filepath.Join(home, ".config"), WorkDir: filepath.Join(root, "project"),
		Root: root, Getenv: func(string) string { return "" },
	}}
	d.write("project/.keep", "")
	for _, f := range txtar.Parse([]byte(archive)).Files {
		d.write(f.Name, strings.NewReplacer(`"/project"`, mcptest.JSON(d.WorkDir), `"/other"`, mcptest.JSON(d.path("other"))).Replace(string(f.Data)))
	}
	t.Chdir(d.WorkDir)
	for name, value := range map[string]string{"HOME": home, "USERPROFILE": home, "TOKEN": "t0ken-value", "EMPTY": "", "WFMCP_INPUT_API_KEY": "typed-in"} {
		t.Setenv(name, value)
	}
	return d
}

func (d *desk) path(name string) string { return filepath.Join(d.root, name) }
func (d *desk) read(name string) string { return string(must(os.ReadFile(d.path(name)))) }

func (d *desk) write(name, text string) {
	must(0, os.MkdirAll(filepath.Dir(d.path(name)), 0o700))
	must(0, os.WriteFile(d.path(name), []byte(text), 0o644))
}

func (d *desk) options(target string, sources ...Source) Options {
	return Options{
		Machine: d.Machine, Sources: sources, Config: d.path(target), Backups: d.path("backups"), Journal: d.path("imports.json"),
		Connect: []string{"/bin/wfmcp", "connect", "--config", d.path(target)}, PortableConnect: d.portable, Approve: d.approve,
	}
}

// run imports, checks that a second run would change nothing, and returns the
// plan as text with the connections by id.
func (d *desk) run(target string, replace bool, sources ...Source) (string, map[string]config.Connection) {
	d.t.Helper()
	o := d.options(target, sources...)
	o.Replace = replace
	plan := must(New(o))
	must(0, plan.Apply(func(string, string) {}))
	must(0, must(New(o)).Apply(func(path, _ string) { d.t.Errorf("a second run wrote %s", path) }))
	shown := strings.Join(plan.Notes, "\n")
	for _, c := range plan.Clients {
		for _, s := range c.Steps {
			shown += "\n" + strings.Join([]string{string(s.Action), s.Name, s.ID, s.Detail}, " ")
		}
		shown += "\n" + c.Entry
	}
	return shown, d.connections(o.Config)
}

// load returns the connections that a config gives a client in a folder.
func (d *desk) load(name, folder string) []config.Connection {
	dir := d.path(folder)
	return must(config.Load(d.path(name))).For(&relay.Environment{Dir: dir, Workspace: dir, Variables: os.Environ()}).Connections
}

// connections returns those of a client in the project, without what tells of their file.
func (d *desk) connections(path string) map[string]config.Connection {
	all := map[string]config.Connection{}
	for _, loaded := range d.load(strings.TrimPrefix(path, d.root), "project") {
		var c config.Connection
		must(0, json.Unmarshal(must(json.Marshal(loaded)), &c))
		if c.Problem != "" {
			c.Problem = "some" // it names the file and line
		}
		if c.Transport.Command != "" {
			c.Transport.Cwd = cmp.Or(c.Transport.Cwd, d.WorkDir)
		}
		all[c.ID] = c
	}
	return all
}

func (d *desk) json(name string) gjson.Result {
	return gjson.ParseBytes(must(config.ToJSON(name, []byte(d.read(name))))).Get("@ugly")
}

const oddForms = `-- project/.gemini/settings.json --
{"mcpServers": {
  "a": {"command": "a", "cwd": "sub", "args": ["$$TOKEN", "$${TOKEN}", "${NONE:-$TOKEN}", "${NONE:-{\"a\":\"${NONE:-$TOKEN}\"}}", "${file:key}", "${workspaceFolderBasename}", "true", "1.10", "a: b #c\n", "~", ""]},
  "b": {"command": "b", "cwd": "$HOME/x", "env": {"no": "null", "<<": "<<"}, "wfmcp": {"exclude_tools": ["${EMPTY}x"]}}
}}
-- project/key --
from-a-file
`

func TestAnInputsDefaultMayHoldBraces(t *testing.T) {
	const file = "home/.config/Code/User/mcp.json"
	d := newDesk(t, "-- "+file+` --
{"inputs": [{"id": "json", "default": "{\"a\":{}}"}, {"id": "stray", "default": "a}{b"}],
 "servers": {"a": {"command": "a", "args": ["${input:json}"]}, "b": {"command": "b", "args": ["${input:stray}"]}}}
`)
	_, got := d.run("own.yaml", true, d.Source(d.path(file)))
	if args := got["a.default"].Transport.Args; len(args) != 1 || args[0] != `{"a":{}}` {
		t.Errorf("got %q", args)
	}
	if got["b.default"].Enabled || !strings.Contains(d.read(file), `"command": "b"`) {
		t.Errorf("got %+v, and the client has:\n%s", got["b.default"], d.read(file))
	}
}

func TestImportedConfigGivesWhatTheClientsFileGives(t *testing.T) {
	passesAll := regexp.MustCompile(`^(claude-code|cursor|goose|opencode|vscode|zed)`)
	archives := map[string]string{"odd forms": oddForms}
	for _, name := range must(filepath.Glob("../../platform/config/testdata/clients/*.txtar")) {
		archives[filepath.Base(name)] = string(must(os.ReadFile(name)))
	}
	if len(archives) < 10 {
		t.Fatalf("only %d fixtures", len(archives))
	}
	for name, archive := range archives {
		for _, target := range []string{"own/config.yaml", "own/config.json", "own/config.toml"} {
			if name == "wfmcp.txtar" && target == "own/config.toml" {
				continue // it has a null
			}
			t.Run(name+"/"+filepath.Ext(target), func(t *testing.T) {
				d := newDesk(t, archive)
				source := d.path(txtar.Parse([]byte(archive)).Files[0].Name)
				want := d.connections(source)
				for id, c := range want {
					if passesAll.MatchString(name) && c.Transport.Plugin == "stdio" && c.Transport.Sandbox == nil {
						c.Transport.InheritEnv = []string{"*"}
					}
					want[id] = c
				}
				shown, got := d.run(target, false, d.Source(source))
				if !reflect.DeepEqual(got, want) {
					t.Errorf("got  %+v\nwant %+v\n%s", got, want, d.read(target))
				}
				for _, value := range []string{"t0ken-value", "typed-in", "from-a-file"} {
					if strings.Contains(d.read(target)+shown, value) {
						t.Errorf("%s was expanded:\n%s\n%s", value, d.read(target), shown)
					}
				}
				if mode := must(os.Stat(d.path(target))).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
					t.Errorf("mode %v", mode)
				}

				// The client is left with wfmcp, and with what wfmcp does not serve.
				d.run(target, true, d.Source(source))
				left := d.connections(source)
				if left["wfmcp.default"].Transport.Command != "/bin/wfmcp" {
					t.Errorf("no entry in:\n%s", must(os.ReadFile(source)))
				}
				for id, c := range want {
					offInProject := c.Transport.Command == "user-b"
					if _, stays := left[id]; stays != (!c.Enabled && !offInProject) {
						t.Errorf("%s: enabled %v, and stays %v", id, c.Enabled, stays)
					}
				}
			})
		}
	}
}

const severalClients = `-- home/.cursor/mcp.json --
{"mcpServers": {
  "gh": {"url": "https://example.com/mcp", "headers": {"Authorization": "Bearer ${env:TOKEN}"}, "includeTools": ["a", "b"]},
  "db": {"command": "db", "args": ["--password", "hunter22"]},
  "box": {"command": "box"},
  "files": {"command": "files", "args": ["${workspaceFolder}"]},
  "mail.work": {"url": "https://example.com/mail"},
  "mail.home": {"url": "https://example.com/mail"},
  "broker": {"command": "/opt/wfmcp", "args": ["serve", "--config", "/elsewhere.json"]}
}}
-- home/.config/Code/User/mcp.json --
{"servers": {"boxed": {"command": "box", "sandboxEnabled": true}}}
-- home/.config/zed/settings.json --
{"theme": "dark"}
-- home/.gemini/settings.json --
{"mcpServers": [}
-- home/.codex/config.toml --
[mcp_servers.github]
url = "https://example.com/mcp"
bearer_token_env_var = "TOKEN"
enabled_tools = ["b", "c"]
disabled_tools = ["d"]
[mcp_servers.db]
command = "other-db"
env = { A = "${NOT_SET}" }
`

func TestDuplicatesMergeAndTheNarrowerWins(t *testing.T) {
	d := newDesk(t, severalClients)
	shown, got := d.run("own.yaml", false, d.Find()...)
	enabled := map[string]bool{}
	for id, c := range got {
		enabled[id] = c.Enabled
	}
	if want := map[string]bool{
		"gh.default": true, "db.default": true, "db.codex": false, "box.default": true, "files.default": true, "mail.work": true, "mail.home": true,
	}; !reflect.DeepEqual(enabled, want) {
		t.Errorf("got %v", enabled)
	}
	if gh := got["gh.default"]; mcptest.JSON([]any{gh.IncludeTools, gh.ExcludeTools}) != `[["b"],["d"]]` {
		t.Errorf("got %+v", gh)
	}
	mcptest.Contains(t, shown, "merge github gh.default", "skip broker", "db --password [redacted]", "db.codex is disabled", `"NOT_SET" is not set`,
		"Gemini CLI's file is left out", "[mcp_servers.wfmcp]", `"context_servers": {`, `"type": "stdio"`)
	if strings.Contains(d.read("home/.cursor/mcp.json"), "connect") {
		t.Error("a client's file changed unasked")
	}
}

func TestAnExistingConfigKeepsItsEntriesAndComments(t *testing.T) {
	for name, text := range map[string]string{
		"own.yaml": "# top\nx: &x {command: mine}\nmcpServers:\n  # above\n  old:\n    command: x # beside\n    wfmcp: {session: call}\n  new:\n    <<: *x\n",
		"own.json": "// top\n{\"mcpServers\": {\n // above\n \"old\": {\"command\": \"x\", \"wfmcp\": {\"session\": \"call\"}},\n \"new\": {\"command\": \"mine\"} // beside\n}}",
		"own.toml": "# top\n[mcp_servers.old]\n# above\ncommand = 'x' # beside\nexcludeTools = [\n]\nwfmcp.session = 'call'\n[mcp_servers.new]\ncommand = 'mine'",
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, "-- home/.cursor/mcp.json --\n"+`{"mcpServers": {"x": {"command": "x", "disabled": true, "excludeTools": ["drop"]}, "new": {"command": "theirs"}}}`)
			d.write(name, text)
			_, got := d.run(name, false, d.Find()...)
			if old := got["old.default"]; len(got) != 3 || old.Enabled || old.Session != "call" || len(old.ExcludeTools) != 1 ||
				got["new.default"].Transport.Command != "mine" || got["new.cursor"].Transport.Command != "theirs" {
				t.Errorf("got %+v", got)
			}
			mcptest.Contains(t, d.read(name), " top\n", " above\n", " beside\n")
		})
	}
}

func TestReplaceKeepsTheRestOfAFileAndABackup(t *testing.T) {
	const zed, codex = "home/.config/zed/settings.json", "home/.codex/config.toml"
	before := map[string]string{
		zed:   "// top\r\n{\r\n\t\"context_servers\": {\r\n\t\t\"off\": {\"command\": \"off\", \"enabled\": false}, // why\r\n\t\t\"a\": {\"command\": \"a\"}\r\n\t},\r\n\t\"theme\": \"dark\" // end\r\n}\r\n",
		codex: "model = 'x' # which\n\n[mcp_servers.b]\ncommand = 'b'\nargs = [\n  '1',\n]\n\n# about ui\n[ui]\non = true\n[mcp_servers.b.env]\nA = '1'\n",
	}
	d := newDesk(t, "")
	for name, text := range before {
		d.write(name, text)
	}
	d.run("own.yaml", true, d.Find()...)
	own := mcptest.JSON(d.path("own.yaml"))
	for name, want := range map[string]string{
		zed: strings.ReplaceAll(`// top
{
	"context_servers": {
		"off": {"command": "off", "enabled": false}, // why
		"wfmcp": {
			"command": "/bin/wfmcp",
			"args": [
				"connect",
				"--config",
				`+own+`
			]
		}
	},
	"theme": "dark" // end
}
`, "\n", "\r\n"),
		codex: "model = 'x' # which\n\n\n# about ui\n[ui]\non = true\n\n[mcp_servers.wfmcp]\ncommand = \"/bin/wfmcp\"\nargs = [\"connect\", \"--config\", " + own + "]\n",
	} {
		if d.read(name) != want || d.read(name+backupSuffix) != before[name] {
			t.Errorf("got:\n%s\nwant:\n%s", d.read(name), want)
		}
	}
}

func TestNothingIsWrittenOverAFaultOrAnEdit(t *testing.T) {
	d := newDesk(t, "-- a.json --\n"+`{"mcpServers": {"a": {"command": "a", "args": ["$TOKEN"]}}}`+"\n-- none.json --\n{}\n-- broken.yaml --\nmcpServers: [\n"+
		"-- gemini.json --\n"+`{"mcpServers": {"b": {"httpUrl": "https://example.com"}}}`)
	plan := func(source, target string) (*Plan, error) {
		return New(d.options(target, d.Source(d.path(source))))
	}
	for _, c := range [][3]string{
		{"none.json", "own.yaml", "looked for mcpServers"}, {"missing.json", "own.yaml", "cannot read"}, {"a.json", "broken.yaml", "not valid YAML"},
		{"a.json", "a.json", "cannot be imported too"}, {"a.json", "gemini.json", "would mean something else"}, {"a.json", "own.txt", "unknown format"},
	} {
		if _, err := plan(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%v: got %v", c, err)
		}
	}
	p := must(plan("a.json", "own.yaml"))
	d.write("own.yaml", "# saved meanwhile")
	if p.Apply(nil) == nil || d.read("own.yaml") != "# saved meanwhile" {
		t.Error("an edit was lost")
	}
}

func TestARenamedBinaryDoesNotImportItself(t *testing.T) {
	d := newDesk(t, "")
	d.write("a.json", string(mcptest.Config(mcptest.Servers{"a": {"command": must(os.Executable()), "args": []string{"connect"}}})))
	if shown, got := d.run("own.yaml", false, d.Source(d.path("a.json"))); len(got) != 0 {
		t.Error(shown)
	}
}

func TestEachSystemHasItsPlaces(t *testing.T) {
	for system, names := range map[string][]string{
		"linux":   {"home/.config", "home/.config/zed/settings.json", "home/.config/goose/config.yaml"},
		"darwin":  {"home/Library/Application Support", "home/.config/zed/settings.json", "home/.config/goose/config.yaml"},
		"windows": {"home/AppData/Roaming", "home/AppData/Roaming/Zed/settings.json", "home/AppData/Roaming/Block/goose/config/config.yaml"},
	} {
		d := newDesk(t, "")
		d.OS, d.ConfigDir, d.WorkDir = system, d.path(names[0]), d.Home
		d.Getenv = func(name string) string { return map[string]string{"LOCALAPPDATA": d.path("local")}[name] }
		for _, name := range []string{
			names[1], names[0] + "/Claude/claude_desktop_config.json", names[0] + "/Code/User/mcp.json",
			names[0] + "/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
			"home/.claude.json", "home/.cursor/mcp.json", "home/.codeium/windsurf/mcp_config.json", "home/.gemini/settings.json", "home/.codex/config.toml",
			"home/.cline/data/settings/cline_mcp_settings.json", "home/.config/opencode/opencode.jsonc", "home/.continue/config.yaml",
			"home/.continue/mcpServers/a.yaml", names[2], "local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json",
		} {
			d.write(name, "")
		}
		if found := d.Find(); len(found) != 15 {
			t.Errorf("%s: found %v", system, found)
		}
	}
}

func TestThePrintedEntryServesTheImportedServers(t *testing.T) {
	s := mcptest.NewSetup(t, mcptest.Servers{"a": mcptest.NewUpstream(t).Stdio()})
	source := s.ConfigPath
	s.ConfigPath = filepath.Join(s.Dir, "own", "config.yaml")
	mcptest.Contains(t, s.Run("import", source, "--dry-run").OK(), "a.default", "Nothing was written")
	s.Run("import", source).Fails("--yes")
	if _, err := os.Stat(s.ConfigPath); err == nil {
		t.Fatal("written unasked")
	}
	cmd := s.Command("import", source)
	cmd.Stdin = strings.NewReader("y\n")
	out := mcptest.Run(t, cmd).OK()
	_, printed, _ := strings.Cut(out, "\n{")
	entry := must(config.Parse([]byte("{"+printed), "json")).Connections[0].Transport
	if !sameFile(entry.Command, mcptest.Binary(t)) || entry.Args[0] != "connect" {
		t.Fatalf("got %+v", entry)
	}
	// With serve in its place, no broker outlives the test.
	s.ConfigPath = source + ".unused"
	s.ServeStdio(mcptest.Options{}, entry.Args[1:]...).Call("a__echo", "{}").OK()
}

func TestCodexPassesOnTheVariablesThatTheConfigNeeds(t *testing.T) {
	const codex = "home/.codex/config.toml"
	d := newDesk(t, "-- "+codex+` --
[mcp_servers.a]
url = "https://example.com/mcp"
bearer_token_env_var = "TOKEN"
[mcp_servers.b]
command = "b"
env_vars = ["REGION"]
[mcp_servers.c]
url = "https://example.org/mcp"
bearer_token_env_var = "ghp_pasted"
`)
	d.run("own.yaml", true, d.Find()...)
	mcptest.Contains(t, d.read(codex), `env_vars = ["REGION", "TOKEN"]`)

	d.write("home/.cursor/mcp.json", `{"mcpServers": {"d": {"command": "d", "env": {"K": "${env:LATER:-x}"}}}}`)
	d.run("own.yaml", true, d.Find()...)
	mcptest.Contains(t, d.read(codex), `env_vars = ["REGION", "TOKEN", "LATER"]`)
}
