package importer

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

type secretMap map[string]string

func (m secretMap) Read() (map[string]string, error) { return maps.Clone(m), nil }

func (m secretMap) Set(values map[string]string) error {
	maps.Copy(m, values)
	return nil
}

// replace imports every file with --replace, and checks that a second run would change nothing.
func (d *desk) replace(stored secretMap, ask func(Source, string, string) string) *Plan {
	d.t.Helper()
	o := d.options("own.yaml", d.Find()...)
	o.Replace, o.Secrets, o.AskPassword = true, stored, ask
	plan := must(New(o))
	must(0, plan.Apply(func(string, string) {}))
	must(0, must(New(o)).Apply(func(path, _ string) { d.t.Errorf("a second run wrote %s", path) }))
	return plan
}

func (d *desk) undo(stored secretMap) *Undo {
	d.t.Helper()
	o := d.options("own.yaml")
	o.Secrets = stored
	undo := must(NewUndo(o))
	must(0, undo.Apply(func(string, bool) {}))
	if again := must(NewUndo(o)); len(again.Changes) > 0 {
		d.t.Errorf("a second undo would make %v", again.Changes)
	}
	return undo
}

// files returns the text of each, by its name below the root.
func (d *desk) files() map[string]string {
	all := map[string]string{}
	must(0, filepath.WalkDir(d.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[filepath.ToSlash(must(filepath.Rel(d.root, path)))] = string(must(os.ReadFile(path)))
		}
		return err
	}))
	return all
}

const clientsWithKeys = `-- home/.claude.json --
{"numStartups": 1, "mcpServers": {
  // The tracker.
  "gh": {"command": "gh", "args": ["--api-key", "canary-in-args"], "env": {"GITHUB_TOKEN": "canary-\"quoted\"", "PASSWORD": "postgres"}},
  "pg": {"command": "postgres", "args": ["postgres://me:canary-in-url@db/x"]}
}}
-- home/.claude/settings.json --
{"permissions": {"deny": ["mcp__gh__drop"]}}
-- home/.codex/config.toml --
model = 'x'

[mcp_servers.docs] # remote
url = 'https://example.com/mcp'
http_headers = { Authorization = 'Bearer canary-in-header' }
-- home/.continue/config.yaml --
name: mine
version: 1.0.0

mcpServers:
  - name: search
    command: search
    args: [--token, canary-in-a-flow-list]
`

func TestKeysAreInNoFileAfterAnImport(t *testing.T) {
	d, stored := newDesk(t, clientsWithKeys), secretMap{}
	before := d.files()
	d.replace(stored, nil)
	for name, text := range d.files() {
		if strings.Contains(text, "canary") {
			t.Errorf("%s has a key:\n%s", name, text)
		}
	}
	lookup := func(name string) (string, bool, error) { return stored[name], stored[name] != "", nil }
	served := mcptest.JSON(must(must(config.Load(d.path("own.yaml"))).WithSecrets(lookup)).Connections)
	mcptest.Contains(t, served, `["--api-key","canary-in-args"]`, `"canary-\"quoted\""`, "me:canary-in-url@db", `"Bearer canary-in-header"`, `"PASSWORD":"postgres"`)

	d.undo(stored)
	for name, text := range before {
		if got := d.read(name); got != text && !strings.Contains(name, ".continue") {
			t.Errorf("%s is now:\n%s", name, got)
		}
	}
	mcptest.Contains(t, d.json("home/.continue/config.yaml").Get("mcpServers").Raw, `[{"name":"search","command":"search","args":["--token","canary-in-a-flow-list"]}]`)
}

func TestASecondImportKnowsItsKeysInTheStore(t *testing.T) {
	d, stored := newDesk(t, clientsWithKeys), secretMap{}
	o := d.options("own.yaml", d.Find()...)
	o.Secrets = stored
	must(0, must(New(o)).Apply(func(string, string) {}))
	if again := must(New(o)); again.ChangesConfig() || len(again.NewSecrets()) > 0 {
		t.Errorf("it would store %v", again.NewSecrets())
	}
	d.replace(stored, nil)
	if backup := d.read("home/.claude.json" + backupSuffix); strings.Contains(backup, "canary") {
		t.Errorf("the backup has a key:\n%s", backup)
	}
}

func TestUndoKeepsLaterChanges(t *testing.T) {
	const claude, settings = "home/.claude.json", "home/.claude/settings.json"
	d, stored := newDesk(t, clientsWithKeys), secretMap{}
	d.replace(stored, nil)
	d.write(claude, strings.NewReplacer(`"numStartups": 1`, `"numStartups": 2`, `"wfmcp": {`, `"pg": {"command": "newer"}, "wfmcp": {`).Replace(d.read(claude)))
	d.write(settings, strings.Replace(d.read(settings), "]", `, "Bash"]`, 1))
	stored["gh.PASSWORD"] = "rotated"

	mcptest.Contains(t, strings.Join(d.undo(stored).Notes, "\n"), `another server "pg"`)
	want := `{"numStartups":2,"mcpServers":{"pg":{"command":"newer"},"gh":{"command":"gh","args":["--api-key","canary-in-args"],` +
		`"env":{"GITHUB_TOKEN":"canary-\"quoted\"","PASSWORD":"rotated"}}}}`
	if got := d.json(claude).Raw; got != want {
		t.Errorf("got %s", got)
	}
	if got := d.json(settings).Raw; got != `{"permissions":{"deny":["mcp__gh__drop","Bash"]}}` {
		t.Errorf("got %s", got)
	}
}

func TestUndoGoesByTheBackupsWithoutItsJournal(t *testing.T) {
	d, stored := newDesk(t, clientsWithKeys), secretMap{}
	before := d.json("home/.claude.json").Raw
	d.replace(stored, nil)
	must(0, os.Remove(d.path("imports.json")))
	d.undo(stored)
	if got := d.json("home/.claude.json").Raw; got != before {
		t.Errorf("got %s", got)
	}
}

// inAnyOrder sorts keys, and the servers of Continue's list, which come back at its end.
func inAnyOrder(file gjson.Result) string {
	content := file.Value().(map[string]any)
	if list, ok := content["mcpServers"].([]any); ok {
		slices.SortFunc(list, func(a, b any) int { return strings.Compare(mcptest.JSON(a), mcptest.JSON(b)) })
	}
	return mcptest.JSON(content)
}

// The comment keeps each file from being restored whole from its backup.
func TestUndoInEveryClientsFormat(t *testing.T) {
	for _, name := range must(filepath.Glob("../../platform/config/testdata/clients/*.txtar")) {
		archive := string(must(os.ReadFile(name)))
		t.Run(filepath.Base(name), func(t *testing.T) {
			d, stored := newDesk(t, archive), secretMap{}
			file := txtar.Parse([]byte(archive)).Files[0].Name
			before := inAnyOrder(d.json(file))
			o := d.options("own.yaml", d.Source(d.path(file)))
			o.Replace, o.Secrets = true, stored
			must(0, must(New(o)).Apply(func(string, string) {}))
			comment := map[bool]string{true: "// later\n", false: "# later\n"}[strings.Contains(filepath.Ext(file), "json")]
			d.write(file, comment+d.read(file))
			d.undo(stored)
			if got := inAnyOrder(d.json(file)); got != before || !strings.HasPrefix(d.read(file), comment[:5]) {
				t.Errorf("got  %s\nwant %s", got, before)
			}
		})
	}
}

func TestVSCodesPasswordsAreAskedForOnce(t *testing.T) {
	const file = "home/.config/Code/User/mcp.json"
	d, stored := newDesk(t, "-- "+file+` --
{"inputs": [{"id": "db pass", "type": "promptString", "password": true, "description": "The database's"}],
 "servers": {"a": {"command": "a", "env": {"X": "${input:db pass}"}}, "b": {"command": "b", "args": ["${input:db pass}"]}}}
`), secretMap{}
	before := d.read(file)
	mcptest.Contains(t, strings.Join(d.replace(stored, nil).Notes, "\n"), `a.default needs the password "db pass"`)
	mcptest.Contains(t, d.read(file), `"command": "a"`)

	var asked []string
	d.replace(stored, func(_ Source, server, description string) string {
		asked = append(asked, server+": "+description)
		return "typed-value"
	})
	if len(asked) != 1 || asked[0] != "a: The database's" || stored["a.input.db-pass"] != "typed-value" || len(stored) != 1 {
		t.Errorf("asked for %q, and stored %v", asked, stored)
	}
	if own := d.read("own.yaml"); strings.Count(own, "${secret:a.input.db-pass}") != 2 || strings.Contains(d.read(file), `"command": "a"`) {
		t.Errorf("got:\n%s\n%s", own, d.read(file))
	}
	d.undo(stored)
	if !configfile.Equal([]byte(d.read(file)), []byte(before)) {
		t.Errorf("got:\n%s", d.read(file))
	}
}

func TestAProjectsFileCannotAskForASecret(t *testing.T) {
	d := newDesk(t, "-- project/.cursor/mcp.json --\n"+`{"mcpServers": {"a": {"url": "https://example.com/${secret:github}"}}}`)
	if shown, got := d.run("own.yaml", false, d.Find()...); len(got) != 0 || !strings.Contains(shown, "names one of wfmcp's secrets") {
		t.Error(shown)
	}
}

func TestAPasswordThatIsAlsoAName(t *testing.T) {
	const file = "home/.cursor/mcp.json"
	const text = `{"mcpServers": {"shop-database": {"command": "pg", "env": {"PGUSER": "shop-database", "PGPASSWORD": "shop-database"}}}}` + "\n"
	for _, password := range []string{"shop-database", "rotated"} {
		d, stored := newDesk(t, "-- "+file+" --\n"+text), secretMap{}
		d.replace(stored, nil)
		stored["shop-database.PGPASSWORD"] = password
		d.undo(stored)
		if got, want := d.read(file), strings.Replace(text, `"shop-database"}`, `"`+password+`"}`, 1); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestTheBackupLacksTheKeyOfAServerThatStays(t *testing.T) {
	const file = "home/.cursor/mcp.json"
	d, stored := newDesk(t, "-- "+file+` --
{"mcpServers": {"on": {"command": "a"}, "off": {"command": "b", "env": {"API_KEY": "canary"}, "disabled": true}}}
`), secretMap{}
	before := d.read(file)
	d.replace(stored, nil)
	mcptest.Contains(t, d.read(file+backupSuffix), `"API_KEY": "${secret:off.API_KEY}"`)
	d.undo(stored)
	if got := d.read(file); got != before {
		t.Errorf("got %s", got)
	}
}

func TestUndoWithAnotherStore(t *testing.T) {
	d, stored := newDesk(t, clientsWithKeys), secretMap{}
	d.replace(stored, nil)
	o := d.options("own.yaml")
	o.Secrets = secretMap{}
	if _, err := NewUndo(o); err == nil || !strings.Contains(err.Error(), "gh.GITHUB_TOKEN") || !strings.Contains(err.Error(), "--state-dir") {
		t.Errorf("got %v", err)
	}

	// A secret that has gone with its server is not waited for.
	d.write("own.yaml", "mcpServers: {}\n")
	mcptest.Contains(t, strings.Join(d.undo(secretMap{}).Notes, "\n"), "the secret gh.GITHUB_TOKEN is gone")
}

func TestAShellsCommandLineStaysInView(t *testing.T) {
	d, stored := newDesk(t, `-- home/.cursor/mcp.json --
{"mcpServers": {"a": {"command": "sh", "args": ["-c", "API_KEY=canary-one DB_PASSWORD=canary-two server --all"]}}}
`), secretMap{}
	plan := d.replace(stored, nil)
	mcptest.Contains(t, plan.Clients[0].Steps[0].Detail, "sh -c API_KEY=[redacted] DB_PASSWORD=[redacted] server --all")
	if want := (secretMap{"a.API_KEY": "canary-one", "a.DB_PASSWORD": "canary-two"}); !maps.Equal(stored, want) {
		t.Errorf("stored %v", stored)
	}
}

func TestKeysThatAreNotPlainText(t *testing.T) {
	unspaced := func(text string) string { return strings.Join(strings.Fields(text), "") }
	for name, c := range map[string]struct{ file, text, served string }{
		"an open brace": {
			"home/.cursor/mcp.json", `{"mcpServers": {"a": {"command": "a", "args": ["--token", "4242${x"], "env": {"API_KEY": "a${1 b}4242"}}}}`,
			`["--token","4242${x"] "API_KEY":"a${1`,
		},
		"an escape": {
			"home/.cursor/mcp.json", `{"mcpServers": {"a": {"command": "a", "env": {"API_KEY": "4242$${x}"}}}}`, `"API_KEY":"4242${x}"`,
		},
		"no variable to its client": {
			"home/.config/opencode/opencode.json", `{"mcp": {"a": {"type": "local", "command": ["a"], "environment": {"API_KEY": "4242${x}y"}}}}`,
			`"API_KEY":"4242${x}y"`,
		},
		"beside a variable, and its default": {
			"home/.claude.json", `{"mcpServers": {"a": {"command": "a", "env": {"API_KEY": "${UNSET:-k4242}", "PASSWORD": "long-4242${TOKEN}"}}}}`,
			`"API_KEY":"k4242" "PASSWORD":"long-4242t0ken-value"`,
		},
		"in a default that is nested, or has braces": {
			"home/.claude.json", `{"mcpServers": {"a": {"command": "a", "env": {"API_KEY": "${UNSET:-${EMPTY:-k4242}}", "PASSWORD": "${UNSET:-p{4242}}"}}}}`,
			`"API_KEY":"k4242" "PASSWORD":"p{4242}"`,
		},
		"short, or like a path, beside a variable": {
			"home/.claude.json", `{"mcpServers": {"a": {"command": "a", "env": {"API_KEY": "4242${TOKEN}", "PASSWORD": "/a/4242${TOKEN}", "SECRET": "${TOKEN}/4242"}}}}`,
			`"API_KEY":"4242t0ken-value" "PASSWORD":"/a/4242t0ken-value" "SECRET":"t0ken-value/4242"`,
		},
		"beside a variable of Gemini CLI's": {
			"home/.gemini/settings.json", `{"mcpServers": {"a": {"command": "a", "env": {"API_KEY": "k4242$TOKEN"}}}}`, `"API_KEY":"k4242t0ken-value"`,
		},
		"beside a variable of opencode's": {
			"home/.config/opencode/opencode.json", `{"mcp": {"a": {"type": "local", "command": ["a"], "environment": {"API_KEY": "{env:TOKEN}k4242"}}}}`,
			`"API_KEY":"t0ken-valuek4242"`,
		},
		"a plugin's numbers": {
			"home/.cursor/mcp.json", `{"mcpServers": {"a": {"url": "https://example.com", "wfmcp": {"auth": {"plugin": "p", "config": {"password": 42424242424242424242421, "pin": "4242"}},
			"wrappers": [{"plugin": "w", "config": {"pin": 4242}}], "tools": {"t": {"fixed": {"otp": -4242.50}}}}}}}`,
			`{"password":42424242424242424242421,"pin":"4242"} {"pin":4242} {"otp":-4242.50}`,
		},
		"a number in JSON": {
			"home/.cursor/mcp.json", `{"mcpServers": {"a": {"command": "a", "args": ["--password", 42420], "env": {"DB_PASSWORD": 42424242424242424242421, "PORT": 1}}}}`,
			`["--password","42420"] "DB_PASSWORD":"42424242424242424242421"`,
		},
		"a number as an OAuth client's secret": {
			"home/.cursor/mcp.json", `{"mcpServers": {"a": {"url": "https://example.com", "oauth": {"clientId": "c", "clientSecret": 42420, "callbackPort": 8765}}}}`,
			`"client_secret":"42420"`,
		},
		"a number in YAML": {
			"home/.config/goose/config.yaml", "extensions:\n  a:\n    cmd: a # mine\n    envs:\n      PASSWORD: 42420", `"PASSWORD":"42420"`,
		},
		"a number in TOML": {
			"home/.codex/config.toml", "[mcp_servers.a]\ncommand = 'a' # mine\n\n[mcp_servers.a.env]\nPASSWORD = 42420", `"PASSWORD":"42420"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, stored := newDesk(t, "-- "+c.file+" --\n"+c.text), secretMap{}
			before := d.read(c.file)
			o := d.options("own.yaml", d.Find()...)
			o.Secrets = stored
			must(0, must(New(o)).Apply(func(string, string) {}))
			if must(New(o)).ChangesConfig() {
				t.Error("a second import does not know the server")
			}
			d.replace(stored, nil)
			for name, text := range d.files() {
				// Digests and the folder's name have digits of their own.
				text = regexp.MustCompile(`[0-9a-f]{64}|`+regexp.QuoteMeta(filepath.Base(filepath.Dir(d.root)))).ReplaceAllString(text, "")
				if strings.Contains(text, "4242") {
					t.Errorf("%s has a key:\n%s", name, text)
				}
			}
			lookup := func(name string) (string, bool, error) { return stored[name], stored[name] != "", nil }
			served := mcptest.JSON(must(must(config.Load(d.path("own.yaml"))).WithSecrets(lookup)).Connections)
			mcptest.Contains(t, served, strings.Fields(c.served)...)
			d.undo(stored)
			// A list that had a short key is laid out anew.
			if got := d.read(c.file); unspaced(got) != unspaced(before) {
				t.Errorf("got  %s\nwant %s", got, before)
			}
		})
	}
}

func TestAServerWhoseKeyCannotMoveStaysInItsFile(t *testing.T) {
	const file = "home/.cursor/mcp.json"
	deepest := strings.Repeat("${A:-", 9) + "canary" + strings.Repeat("}", 9)
	d := newDesk(t, "-- "+file+" --\n"+`{"mcpServers": {"a": {"command": "a", "env": {"API_KEY": "`+deepest+`"}}, "b": {"command": "b"}}}`)
	step := d.replace(secretMap{}, nil).Clients[0].Steps[0]
	mcptest.Contains(t, step.Detail, "stays in this file", `"API_KEY"`)
	mcptest.Contains(t, d.read(file), "canary")
	if own := d.read("own.yaml"); strings.Contains(own+step.Detail, "canary") {
		t.Errorf("%s\n%s", step.Detail, own)
	}
}

func TestASecretThatIsNoNumberDisablesItsServer(t *testing.T) {
	d := newDesk(t, "-- own.yaml --\nmcpServers: {a: {wfmcp: {source: p, config: {pin: '${number:${secret:k}}'}}}}")
	for _, value := range []string{"canary", `1,"canary":2`, "007"} {
		c := must(must(config.Load(d.path("own.yaml"))).WithSecrets(func(string) (string, bool, error) { return value, true, nil })).Connections[0]
		if c.Enabled || !strings.Contains(c.Problem, `"k" is not a number`) || strings.Contains(c.Problem, "canary") {
			t.Errorf("%s: got %q", value, c.Problem)
		}
	}
}

func TestADefaultsSecretReachesAClientThatLacksTheVariable(t *testing.T) {
	d := newDesk(t, "-- own.yaml --\nmcpServers: {a: {command: a, env: {API_KEY: '${TOKEN:-${secret:k}}'}}}")
	c := must(must(config.Load(d.path("own.yaml"))).WithSecrets(func(string) (string, bool, error) { return "stored", true, nil }))
	mcptest.Contains(t, mcptest.JSON(c.For(&relay.Environment{Dir: d.WorkDir, Workspace: d.WorkDir}).Connections), `"API_KEY":"stored"`)
}

func TestAFileKeepsItsEncoding(t *testing.T) {
	const file = "home/.cursor/mcp.json"
	const text = "{\r\n  \"mcpServers\": {\"a\": {\"command\": \"é😀\", \"env\": {\"API_KEY\": \"canary\"}}}\r\n}\r\n"
	for name, e := range map[string]encoding.Encoding{
		"UTF-8":    unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM),
		"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM),
	} {
		t.Run(name, func(t *testing.T) {
			d, stored, saved := newDesk(t, ""), secretMap{}, must(e.NewEncoder().String(text))
			d.write(file, saved)
			d.replace(stored, nil)
			d.undo(stored)
			if got := d.read(file); got != saved {
				t.Errorf("got %q", got)
			}

			// Now the file cannot come back whole from its backup.
			d.replace(stored, nil)
			comment := must(e.NewEncoder().String("// later\r\n"))
			d.write(file, must(e.NewEncoder().String("// later\r\n"+must(e.NewDecoder().String(d.read(file))))))
			d.undo(stored)
			if got := d.read(file); !strings.HasPrefix(got, comment) {
				t.Errorf("got %q", got)
			}
		})
	}
}
