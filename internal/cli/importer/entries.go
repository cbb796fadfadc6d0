package importer

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

// An entry is one server in a client's file.
type entry struct {
	config.Server
	step *Step
	from *Client
	// server is what it became in the config, or nil.
	server *server
	// unapproved says that it was left because its client would not start it.
	unapproved bool
}

// folder is the entry's project, or empty for one of the user's.
func (e *entry) folder() string { return e.step.Project }

// rank orders the entries that one client has under one name. The highest is the one in use.
func (e *entry) rank() int {
	switch {
	case e.Project.Key != "":
		return 2
	case e.folder() != "":
		return 1
	}
	return 0
}

// namesakes returns the other entries that e's client has under e's name, in
// some folder in which e applies too.
func (p *Plan) namesakes(e *entry) (all []*entry) {
	for _, other := range p.byName[e.Name()] {
		if other != e && other.from.Client == e.from.Client && overlap(other.folder(), e.folder()) {
			all = append(all, other)
		}
	}
	return all
}

func overlap(a, b string) bool { return within(a, b) || within(b, a) }

// entries returns those of all files, the user's first, since projects' entries take their names.
func (p *Plan) entries() (all []*entry) {
	for _, ofProjects := range []bool{false, true} {
		for _, c := range p.Clients {
			for _, e := range c.entries {
				if (e.folder() != "") == ofProjects {
					all = append(all, e)
				}
			}
		}
	}
	return all
}

func (p *Plan) takeEntries() {
	for _, c := range p.Clients {
		p.Notes = append(p.Notes, c.document.Warnings...)
		if keys := c.document.TopSettings; keys != nil {
			p.note("%s: only servers are imported; copy wfmcp.%s yourself", c.Path, strings.Join(keys, ", wfmcp."))
		}
	}
	entries := p.entries()
	p.byName = map[string][]*entry{}
	for _, e := range entries {
		p.byName[e.Name()] = append(p.byName[e.Name()], e)
	}
	for _, e := range entries {
		if e.Brokers != nil {
			e.step.Detail = "it starts wfmcp"
			continue
		}
		if reason := p.take(e); reason != "" {
			e.step.Detail = "stays in this file: " + reason
		}
	}
}

// take puts an entry in the config, or says why not.
func (p *Plan) take(e *entry) (reason string) {
	if reason := p.obstacle(e); reason != "" {
		return reason
	}
	// A confined server gets only the variables that its entry gives.
	if e.from.client.passesEnvironment && e.Portable.Command != "" && e.Connection.Transport.Sandbox == nil && e.Portable.Settings[inheritEnv] == nil {
		e.Portable.Settings[inheritEnv] = true
	}
	roster := p.own.roster(e.folder())
	wanted := p.wantedID(e)
	s := roster.twin(e, wanted)
	id := roster.freeID(wanted, e.from.client.account())
	if s != nil {
		id = s.id
	}
	if reason := p.ruleObstacle(e, id); reason != "" {
		return reason
	}
	if reason := controlObstacle(e, roster.byID[wanted]); reason != "" && s == nil {
		return reason
	}
	if reason := p.secretObstacle(e); reason != "" && s == nil {
		return reason
	}
	if reason := p.approvalObstacle(e, s); reason != "" {
		e.unapproved = true
		return reason
	}

	if s == nil {
		e.Portable = e.Portable.Renamed(e.Name(), keyOf(id))
		s = roster.add(id, e.Server, false)
		e.step.Action, e.step.Detail = Add, e.describe()
		p.noteAdded(e, id)
		p.noteNamesake(e, wanted, id)
	} else if changes := s.merge(e.Portable); changes != nil || !s.existing {
		e.step.Action, e.step.Detail = Merge, strings.Join(append([]string{"the same server"}, changes...), "; ")
	} else {
		e.step.Action, e.step.Detail = Keep, "already there"
	}
	p.askForInputs(e, s)
	s.claims[e.from.Path], e.step.ID, e.server = e.Connection.ID, s.id, s
	return ""
}

// obstacle says why wfmcp could not serve an entry as its client does.
func (p *Plan) obstacle(e *entry) string {
	if e.Obstacle != "" {
		return e.Obstacle
	}
	// No client knows this variable, and a project's file is somebody else's.
	if !e.from.named && config.NamedSecrets(configfile.Marshal(e.Portable)) != nil {
		return "it names one of wfmcp's secrets; to give it that, name this file"
	}
	if key := e.Project.Key; key != "" && e.from.Client == claudeCode && !filepath.IsAbs(filepath.FromSlash(key)) {
		return "its project is no folder on this machine"
	}
	if e.folder() != "" && p.own.roster(e.folder()).key == "" {
		return "the config is under version control, and could name this project only by a path of this machine"
	}
	for _, other := range p.namesakes(e) {
		switch {
		case other.Partial:
			return fmt.Sprintf("%s changes it, and needs it here", other.from.Path)
		case other.folder() == e.folder() && other.rank() > e.rank():
			return fmt.Sprintf("%s uses the entry of this name in %s instead", e.from.Client, other.from.Path)
		}
	}
	return ""
}

// wantedID gives a project's entry the id of the user's entry that it replaces in its client.
func (p *Plan) wantedID(e *entry) string {
	for _, other := range p.namesakes(e) {
		if e.folder() != "" && other.folder() == "" && other.server != nil {
			return other.server.id
		}
	}
	return e.Connection.ID
}

// approvalObstacle asks about an entry that its client would not start, unless the config has it already.
func (p *Plan) approvalObstacle(e *entry, twin *server) string {
	if e.from.named || e.from.client.unapproved == nil || twin != nil && twin.existing && !e.Portable.Disabled {
		return ""
	}
	reason := e.from.client.unapproved(p, e)
	if reason == "" || e.Portable.Disabled {
		return reason
	}
	asked := *e.step
	asked.Detail = e.describe()
	if p.options.Approve != nil && p.options.Approve(e.from.Source, asked, reason) {
		return ""
	}
	return fmt.Sprintf("%s; to take it, pass --approve %s or name this file: %s", reason, e.Name(), asked.Detail)
}

func (p *Plan) noteAdded(e *entry, id string) {
	own := e.Portable.Settings
	if e.folder() == "" && (own["config"] != nil || own["auth"] != nil || own["wrappers"] != nil) {
		p.note("%s: a relative folder in its plugins' settings now starts at %s", id, config.Workspace(p.own.file.path))
	}
	if home := realPath(p.options.Machine.Home); e.folder() != "" && within(home, e.folder()) {
		p.note("%s is a server of %s, and so will be served in every folder below that", id, e.folder())
	}
}

// describe says what an entry runs or reaches, without its credentials.
func (e *entry) describe() string {
	target := e.Portable.Target
	text := "a plugin, or a URL with variables"
	if target.Command != "" {
		text = strings.Join(redact.Args(append([]string{target.Command}, target.Args...)), " ")
	} else if u, err := url.Parse(target.URL); err == nil && u.Host != "" {
		text = u.Scheme + "://" + u.Host // a path may be a key
	}
	if helper, err := e.Connection.Auth.Helper(); err == nil {
		text += ", with credentials from running: " + helper.String()
	}
	for _, secret := range e.from.document.Secrets {
		text = strings.ReplaceAll(text, secret, redact.Mark)
	}
	if e.Portable.Disabled {
		return "(disabled) " + text
	}
	return text
}

// keepProjectsApart turns off, in each project, those of the user's servers that
// a client does not use there: it has them disabled, or has another of that name.
func (p *Plan) keepProjectsApart() {
	for _, c := range p.Clients {
		for _, project := range c.document.Projects {
			for _, name := range project.Disabled {
				p.disableIn(folderOf(project.Folder), c, name)
			}
		}
		for _, e := range c.entries {
			if e.folder() != "" && e.server == nil && e.Brokers == nil && !e.unapproved && !e.Partial {
				p.disableIn(e.folder(), c, e.Name())
			}
		}
	}
	p.disableWhereClaudeHasOthers()
}

// disableWhereClaudeHasOthers looks at the .mcp.json of the projects that are not being imported.
func (p *Plan) disableWhereClaudeHasOthers() {
	if !slices.ContainsFunc(p.Clients, func(c *Client) bool { return c.Client == claudeCode && c.Project == "" }) {
		return
	}
	for _, folder := range p.claudeProjects() {
		source := Source{Path: filepath.Join(folder, ".mcp.json"), Client: claudeCode, Project: folder}
		if slices.ContainsFunc(p.Clients, func(c *Client) bool { return sameFile(c.Path, source.Path) }) {
			continue
		}
		c, _ := p.read(source) // one that does not load has no entries, here or in its client
		for _, e := range c.entries {
			if e.Brokers == nil && claudeUnapproved(p, e) == "" {
				p.disableIn(folder, c, e.Name())
			}
		}
	}
}

// disableIn turns off, in one project, the user's server that a client knows by this name.
func (p *Plan) disableIn(folder string, c *Client, name string) {
	id := config.IDFor(name)
	for _, e := range p.byName[name] {
		if e.from.Client == c.Client && e.folder() == "" {
			if e.server == nil {
				return
			}
			id = e.server.id
		}
	}
	if filepath.IsAbs(folder) && p.own.disable(folder, id) {
		p.note("%s is turned off in %s, where %s does not use it", id, folder, cmp.Or(c.Client, c.Path))
	}
}
