package importer

import (
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

const apiWithNewKey = `-- home/.cursor/mcp.json --
{"mcpServers": {"api": {"command": "api", "env": {"API_KEY": "the-new-key"}}}}
-- own.yaml --
mcpServers:
  api:
    command: api
    env: {API_KEY: '${secret:api.API_KEY}'}
    wfmcp: `

func TestNoSecondAccountGoesWithoutTheFirstOnesControls(t *testing.T) {
	for settings, lacking := range map[string]string{
		"{sandbox: true, tools: {write: {approval: admin}}}":   "sandbox, tools",
		"{approval: caller, interceptors: [{plugin: redact}]}": "approval, interceptors",
	} {
		d, stored := newDesk(t, apiWithNewKey+settings), secretMap{"api.API_KEY": "the-old-key"}
		before := d.read("own.yaml")
		step := d.replace(stored, nil).Clients[0].Steps[0]
		mcptest.Contains(t, string(step.Action)+" "+step.Detail, "skip", "("+lacking+")", "wfmcp secret set api.API_KEY")
		if d.read("own.yaml") != before || !strings.Contains(d.read("home/.cursor/mcp.json"), "the-new-key") {
			t.Errorf("the server has moved:\n%s", d.read("own.yaml"))
		}

		stored["api.API_KEY"] = "the-new-key"
		if step := d.replace(stored, nil).Clients[0].Steps[0]; step.ID != "api.default" {
			t.Errorf("with the new key stored: %+v", step)
		}
	}
}

func TestASecondAccountIsExplained(t *testing.T) {
	d := newDesk(t, apiWithNewKey+"{sandbox: false, approval: none}")
	plan := d.replace(secretMap{"api.API_KEY": "the-old-key"}, nil)
	mcptest.Contains(t, strings.Join(plan.Notes, "\n"), "api.cursor is a second account", "wfmcp secret set api.API_KEY")
}

func TestAProjectsServerIsSaidToLackTheControlsOfTheUsers(t *testing.T) {
	d := newDesk(t, `-- project/.cursor/mcp.json --
{"mcpServers": {"api": {"command": "other"}}}
-- own.yaml --
mcpServers: {api: {command: api, wfmcp: {approval: admin}}}
`)
	plan := d.replace(secretMap{}, nil)
	mcptest.Contains(t, strings.Join(plan.Notes, "\n"), "api replaces your own server of that name in "+d.WorkDir, "(approval)")
}
