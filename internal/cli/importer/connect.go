package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
)

// A connector is the entry that runs wfmcp connect in one of a client's files.
type connector struct {
	in   *Client
	keys []string
	// existing is nil for one that the import adds.
	existing *entry
	line     []string
	// variables are those that the client has to pass on to it.
	variables map[string]bool
	// needsProject says that it has to be told which project is open.
	needsProject bool
}

func (k *connector) name() string { return k.keys[len(k.keys)-1] }

// connect gives the clients their entries, and takes out the servers that those stand in for.
func (p *Plan) connect() error {
	for _, c := range slices.Clone(p.Clients) {
		var moving []*entry
		for _, e := range c.entries {
			if p.moves(e) {
				moving = append(moving, e)
			} else if e.server != nil {
				p.withoutSecrets(e) // the backup will outlast the entry
			}
		}
		if moving == nil && !p.wantsConnector(c) {
			continue
		}
		c.connector = p.connectorFor(c)
		if c.connector == nil {
			p.note("%s is under version control and is left as it is, since its entry would hold paths of this machine; put wfmcp on PATH, and use the default config and state folder", c.Path)
			continue
		}
		p.move(c, moving)
	}
	for _, c := range p.Clients {
		if k := c.connector; k != nil && k.in == c {
			if err := p.write(k); err != nil {
				return err
			}
		}
	}
	return nil
}

// moves says whether an entry leaves its file. What wfmcp will not serve stays,
// as does an entry that keeps one of those out of use.
func (p *Plan) moves(e *entry) bool {
	if e.server == nil || !e.server.usable {
		return false
	}
	return !slices.ContainsFunc(p.namesakes(e), func(other *entry) bool { return other.rank() < e.rank() && !p.moves(other) })
}

// wantsConnector says whether a file from which nothing moves is given an entry, or has one to keep up.
func (p *Plan) wantsConnector(c *Client) bool {
	first := slices.IndexFunc(p.Clients, func(other *Client) bool { return other.client == c.client })
	return c.Project == "" && p.Clients[first] == c || p.existingConnector(c) != nil
}

func (p *Plan) existingConnector(c *Client) *entry {
	for _, e := range c.entries {
		if e.Project.Key == "" && p.startsThisBroker(e) {
			return e
		}
	}
	return nil
}

func (p *Plan) startsThisBroker(e *entry) bool {
	return slices.ContainsFunc(e.Brokers, func(path string) bool { return sameFile(path, p.options.Config) })
}

// connectorFor returns the entry through which c's client is to reach c's
// servers, or nil where no file can take it.
func (p *Plan) connectorFor(c *Client) *connector {
	if c.connector != nil {
		return c.connector
	}
	if e := p.existingConnector(c); e != nil {
		return &connector{in: c, keys: e.Keys, existing: e, variables: map[string]bool{}}
	}
	// Continue joins all its files, and would list each tool once for every entry.
	for _, other := range p.Clients {
		if c.Client == continueName && other.Client == continueName && other.connector != nil && within(c.Project, other.connector.in.Project) {
			return other.connector
		}
	}
	k := &connector{in: c, keys: append(c.serversKeys(), c.freeName()), line: p.options.Connect, variables: map[string]bool{}}
	if c.Project == "" && !isTracked(c.Path) || c.Project != "" && !mayBeCommitted(c.Path) {
		return k
	}
	k.line = p.options.PortableConnect
	if k.line != nil {
		return k
	}
	if c.Project == "" {
		return nil
	}
	user := p.userFile(c.client)
	if user == nil {
		return nil
	}
	user.connector = p.connectorFor(user)
	return user.connector
}

// userFile returns the file that a client reads in every project, which may have to be made.
func (p *Plan) userFile(of *client) *Client {
	for _, c := range p.Clients {
		if c.client == of && c.Project == "" {
			return c
		}
	}
	if p.options.Machine.Home == "" {
		return nil
	}
	c, _ := p.read(Source{Path: of.userFiles[0], Client: of.name}) // it need not exist, or have servers
	// Continue refuses a config that has only servers.
	if c.file.err != nil && (!c.file.missing() || of.name == continueName) {
		return nil
	}
	c.Steps = nil // its servers were not asked for
	p.Clients = append(p.Clients, c)
	return c
}

func (c *Client) serversKeys() []string {
	if keys := c.document.ServersKeys; keys != nil {
		return slices.Clone(keys)
	}
	return []string{c.client.serversKey}
}

func (c *Client) layout() config.Layout {
	if c.document.ServersKeys != nil {
		return c.document.Layout
	}
	return c.client.layout
}

func (c *Client) freeName() string {
	name := "wfmcp"
	for n := 2; slices.ContainsFunc(c.entries, func(e *entry) bool { return e.Name() == name }); n++ {
		name = fmt.Sprint("wfmcp-", n)
	}
	return name
}

func (p *Plan) move(c *Client, moving []*entry) {
	k := c.connector
	var names []string
	for _, e := range moving {
		c.file.edits, names = append(c.file.edits, configfile.Edit{Keys: e.Keys}), append(names, e.Name())
		moved := movedServer{Keys: e.Keys, Entry: p.withoutSecrets(e), InList: c.document.Layout == config.ContinueLayout}
		moved.Spellings = p.spellings(c.file.get(e.Keys...), moved.Entry)
		c.file.record.Servers = append(c.file.record.Servers, moved)
		for _, name := range e.Variables {
			k.variables[name] = true
		}
		// VS Code starts the user's servers in the home folder, and a project's in the project.
		if c.Client == vsCode && k.in.Project == "" && (e.UsesWorkspace || c.Project != "") {
			k.needsProject = true
		}
	}
	if names == nil || !p.options.Replace {
		return
	}
	c.file.changes = append(c.file.changes, "take out "+strings.Join(names, ", "))
	if c.Project != "" && isTracked(c.Path) {
		p.note("%s is under version control: its servers move to your own config, so whoever gets this change loses them", c.Path)
	}
}

// write adds a connector to its file, or adds to the one that is there what it lacks.
func (p *Plan) write(k *connector) error {
	c := k.in
	// Cursor starts every server outside the project.
	k.needsProject = k.needsProject || c.Client == cursor
	if c.Client == codex { // which passes on no variable that it was not asked to
		for folder, r := range p.own.rosters {
			for _, s := range r.servers {
				for _, name := range s.variables {
					k.variables[name] = k.variables[name] || overlap(folder, c.Project)
				}
			}
		}
		maps.DeleteFunc(k.variables, func(_ string, needed bool) bool { return !needed })
	}
	if k.existing != nil {
		k.complete()
		return nil
	}
	k.line = slices.Concat(k.line, p.profileFlag(c))
	if k.needsProject {
		k.line = append(k.line, projectFlag()...)
	}
	e := k.newEntry()
	text, err := configfile.Apply(c.Path, nil, []configfile.Edit{e})
	if err != nil {
		return err
	}
	c.Entry, c.file.edits, c.file.record.Connects = string(text), append(c.file.edits, e), true
	if p.options.Replace {
		c.file.changes = append(c.file.changes, "add wfmcp connect")
	}
	if allowed := c.file.get("mcp", "allowed"); allowed.IsArray() && !slices.Contains(texts(allowed), k.name()) {
		p.note("%s starts only the servers in mcp.allowed; add %q to that list", cmp.Or(c.Client, c.Path), k.name())
	}
	return nil
}

func projectFlag() []string { return []string{"--project", "${workspaceFolder}"} }

// profileFlag keeps a project's entry, which replaces the user's, to the same profile.
func (p *Plan) profileFlag(c *Client) []string {
	if c.Project == "" {
		return nil
	}
	for _, e := range p.userConnectors(c) {
		args := e.Portable.Args
		for i, arg := range args {
			if strings.HasPrefix(arg, "--profile=") {
				return args[i : i+1]
			}
			if arg == "--profile" && i+1 < len(args) {
				return args[i : i+2]
			}
		}
	}
	return nil
}

// userConnectors returns the entries that run wfmcp in the user's own files for c's client.
func (p *Plan) userConnectors(c *Client) (all []*entry) {
	for _, path := range c.client.userFiles {
		user, _ := p.read(Source{Path: path, Client: c.Client}) // one that does not load has no entries
		if e := p.existingConnector(user); e != nil {
			all = append(all, e)
		}
	}
	return all
}

// newEntry returns the edit that adds the connector, in the layout of its file.
func (k *connector) newEntry() configfile.Edit {
	c, command, args := k.in, k.line[0], k.line[1:]
	variables := slices.Sorted(maps.Keys(k.variables))
	entry := config.Portable{Target: config.Target{Command: command, Args: args, Env: map[string]any{}}}
	for _, name := range variables {
		if format := c.client.variableFormat; format != "" {
			entry.Env[name] = fmt.Sprintf(format, name)
		}
	}
	switch layout := c.layout(); {
	case layout == config.OpencodeLayout:
		return configfile.Edit{Keys: k.keys, Value: map[string]any{"type": "local", "command": k.line}}
	case layout == config.GooseLayout:
		return configfile.Edit{Keys: k.keys, Value: map[string]any{"type": "stdio", "name": k.name(), "enabled": true, "cmd": command, "args": args}}
	case layout == config.ContinueLayout:
		return configfile.Edit{Keys: k.keys[:len(k.keys)-1], Append: true, Value: struct {
			Name string `json:"name"`
			config.Target
		}{k.name(), entry.Target}}
	case slices.Contains(k.keys, "servers"):
		entry.Type = "stdio"
	case k.keys[0] == "mcp_servers":
		entry.EnvVars = variables
	}
	return configfile.Edit{Keys: k.keys, Value: entry}
}

// complete adds to an existing connector what the newly imported servers need.
func (k *connector) complete() {
	c, has := k.in, k.existing.Portable
	set := func(what string, value any, keys ...string) {
		c.file.edits = append(c.file.edits, configfile.Edit{Keys: slices.Concat(k.keys, keys), Value: value})
		c.file.changes = append(c.file.changes, fmt.Sprintf("add %s to the entry %q", what, k.name()))
	}
	hasProject := slices.ContainsFunc(has.Args, func(arg string) bool { return strings.HasPrefix(arg, "--project") })
	if args := texts(c.file.get(slices.Concat(k.keys, []string{"args"})...)); k.needsProject && !hasProject && slices.Contains(args, "connect") {
		set(strings.Join(projectFlag(), " "), slices.Concat(args, projectFlag()), "args")
	}
	lacking := slices.DeleteFunc(slices.Sorted(maps.Keys(k.variables)), func(name string) bool {
		return slices.Contains(has.EnvVars, name) || has.Env[name] != nil
	})
	if c.Client == codex && len(lacking) > 0 {
		set(strings.Join(lacking, ", ")+" in env_vars", slices.Concat(has.EnvVars, lacking), "env_vars")
	}
	for _, name := range lacking {
		if format := c.client.variableFormat; format != "" {
			set(name+" in env", fmt.Sprintf(format, name), "env", name)
		}
	}
}
