package importer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

// importProject imports a new project whose Cursor has one entry, and returns the file's text.
func (d *desk) importProject(folder, entry string, stored secretMap) string {
	text := `{"mcpServers": {"api": ` + entry + "}} // " + folder + "\n"
	d.write(folder+"/.cursor/mcp.json", text)
	d.WorkDir = d.path(folder)
	d.replace(stored, nil)
	return text
}

func (d *desk) renameInConfig(from, to string) {
	d.write("own.yaml", strings.ReplaceAll(d.read("own.yaml"), filepath.ToSlash(d.path(from)), filepath.ToSlash(d.path(to))))
}

func TestUndoFollowsProjectsThatHaveMoved(t *testing.T) {
	d, stored, before := newDesk(t, ""), secretMap{}, map[string]string{}
	for _, name := range []string{"shop", "blog"} {
		before[name] = d.importProject(name, `{"command": "api", "env": {"API_KEY": "the-key-of-`+name+`"}}`, stored)
	}
	for name := range before {
		must(0, os.Rename(d.path(name), d.path("new-"+name)))
	}
	mcptest.Contains(t, strings.Join(d.undo(stored).Notes, "\n"), "is gone, so these are not put back: api", "change the folder in "+d.path("own.yaml"))

	for name := range before {
		d.renameInConfig(name, "new-"+name)
	}
	if notes := d.undo(stored).Notes; len(notes) > 0 {
		t.Errorf("notes: %q", notes)
	}
	for name, want := range before {
		if got := d.read("new-" + name + "/.cursor/mcp.json"); got != want {
			t.Errorf("%s has %s", name, got)
		}
	}
	if left := must(readJournal(d.path("imports.json"))); len(left) > 0 {
		t.Errorf("the journal still has %+v", left)
	}
}

func TestUndoDoesNotGuessWhereAProjectHasGone(t *testing.T) {
	d, stored := newDesk(t, ""), secretMap{}
	names := []string{"shop", "blog"}
	for _, name := range names {
		d.importProject(name, `{"command": "server-of-`+name+`"}`, stored)
	}
	for _, name := range names {
		must(0, os.Rename(d.path(name), d.path("new-"+name)))
		d.renameInConfig(name, "new-"+name)
	}
	mcptest.Contains(t, strings.Join(d.undo(stored).Notes, "\n"), "move it back")
	for _, name := range names {
		if text := d.read("new-" + name + "/.cursor/mcp.json"); strings.Contains(text, "server-of") {
			t.Errorf("%s has %s", name, text)
		}
	}
}

func TestUndoOfOneFileSaysWhatItsClientIsLeftWith(t *testing.T) {
	for file, want := range map[string]string{
		"home/.cursor/mcp.json":    "Cursor loses these in",
		"project/.cursor/mcp.json": "gets these twice: api",
	} {
		d, stored := newDesk(t, "-- project/.git/HEAD --\n-- home/.cursor/mcp.json --\n"+`{"mcpServers": {"mine": {"command": "mine"}}}`), secretMap{}
		d.importProject("project", `{"command": "api"}`, stored)
		o := d.options("own.yaml")
		o.Secrets = stored
		if notes := must(NewUndo(o)).Notes; len(notes) > 0 {
			t.Errorf("an undo of all notes %q", notes)
		}
		o.Sources = []Source{d.Source(d.path(file))}
		mcptest.Contains(t, strings.Join(must(NewUndo(o)).Notes, "\n"), want)
	}
}
