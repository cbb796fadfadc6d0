package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/core/system"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/spell"
	"github.com/wfmcp/wfmcp/internal/service/servers"
)

// The operations on the servers of the config file. They are for People, since an
// entry holds the guards on a model's calls.
const (
	GetConfigAccess  Operation[None, ConfigAccess]         = "get_config_access"
	GetServer        Operation[ServerID, ServerEntry]      = "get_server"
	AddServer        Operation[NewServer, ServerChange]    = "add_server"
	UpdateServer     Operation[ServerUpdate, ServerChange] = "update_server"
	RemoveServer     Operation[ServerID, ServerChange]     = "remove_server"
	SetServerEnabled Operation[ServerSwitch, ServerChange] = "set_server_enabled"
	SetToolOverride  Operation[ToolOverride, ServerChange] = "set_tool_override"
	TryServer        Operation[ServerTrial, TrialResult]   = "try_server"
)

// ConfigAccess says what a caller may do to the config.
type ConfigAccess struct {
	File           string `json:"file"`
	Editable       bool   `json:"editable"`
	Reason         string `json:"reason,omitempty" jsonschema:"why it is not"`
	MayRunCommands bool   `json:"may_run_commands"`
}

// A ServerID names an entry.
type ServerID struct {
	ID      string `json:"id" jsonschema:"such as github or github.work"`
	Project string `json:"project,omitempty" jsonschema:"the folder of the project that has the entry; without it, the entry that the caller is served"`
}

// A ServerEntry is a server as its config has it.
type ServerEntry struct {
	ServerID
	File     string        `json:"file,omitempty" jsonschema:"left out where the store rules"`
	Owner    string        `json:"owner" jsonschema:"locked, seed or stored"`
	Entry    system.Object `json:"entry" jsonschema:"with its variables unexpanded, and [redacted] for each credential that it has in clear"`
	Revision string        `json:"revision"`
}

// A ServerChange says what an edit did.
type ServerChange struct {
	ServerID
	File    string `json:"file,omitempty" jsonschema:"left out where the store rules"`
	Changed bool   `json:"changed"`
	Target  string `json:"target,omitempty" jsonschema:"its command or URL, without credentials"`
	// Confined says that its process runs in wfmcp's sandbox.
	Confined       bool     `json:"confined,omitempty"`
	StoredSecrets  []string `json:"stored_secrets,omitempty" jsonschema:"the secrets to which its credentials were moved"`
	MissingSecrets []string `json:"missing_secrets,omitempty" jsonschema:"those that it names, and that are not set"`
	UnusedSecrets  []string `json:"unused_secrets,omitempty" jsonschema:"those that it named, and that this config no longer does"`
	Warnings       []string `json:"warnings,omitempty"`
}

// A ServerSwitch turns a server on or off. With a project that has no entry of its own, it does so there alone.
type ServerSwitch struct {
	ServerID
	Enabled bool `json:"enabled"`
}

// A ToolOverride changes how one tool of a server is offered.
type ToolOverride struct {
	ServerID
	servers.ToolOverride
}

// A ServerTrial asks one server for its lists.
type ServerTrial struct {
	ServerID
	Wait float64 `json:"wait_seconds,omitempty" jsonschema:"how long to wait for the server; 120 unless set"`
}

// A TrialResult says how a server answered.
type TrialResult struct {
	Status     Status        `json:"status"`
	NeedsLogin bool          `json:"needs_login"`
	Tools      []ToolSummary `json:"tools"`
}

// A ToolSummary is a tool under the name that clients see.
type ToolSummary struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

func (a admin) serverConfigTools() []system.Tool {
	return []system.Tool{
		system.Typed(system.Info{
			Name: string(GetConfigAccess), ReadOnly: true, Description: "Say whether the caller can edit the config, and add commands to it.",
		}, a.getConfigAccess),
		system.Typed(system.Info{
			Name: string(GetServer), ReadOnly: true, Description: "Give one server's entry, without the credentials that it has in clear.",
		}, a.getServer),
		system.Typed(system.Info{
			Name: string(AddServer), Secret: true, OpenWorld: true,
			Description: "Add a server to the config file. It may come from an entry, a README's snippet or a registry.",
		}, a.addServer),
		system.Typed(system.Info{
			Name: string(UpdateServer), Secret: true, Destructive: true, Description: "Change a server's entry.",
		}, a.updateServer),
		system.Typed(system.Info{
			Name: string(RemoveServer), Destructive: true, Description: "Remove a server's entry.",
		}, a.removeServer),
		system.Typed(system.Info{
			Name: string(SetServerEnabled), Idempotent: true, Description: "Turn a server on or off in the config file.",
		}, a.setServerEnabled),
		system.Typed(system.Info{
			Name: string(SetToolOverride), Idempotent: true, Description: "Hide, rename or describe one tool in the config file.",
		}, a.setToolOverride),
		system.Typed(system.Info{
			Name: string(TryServer), OpenWorld: true, Description: "Start one server, and give its tools or say why it has none.",
		}, a.tryServer),
	}
}

func (a admin) getConfigAccess(_ context.Context, caller *relay.Client, _ None) (ConfigAccess, error) {
	access := ConfigAccess{File: a.File(caller).Path, MayRunCommands: a.mayUseMachine(caller)}
	file, err := a.openConfig(caller)
	if err == nil {
		err = file.Writable()
	}
	access.Editable = err == nil
	if err != nil {
		access.Reason = err.Error()
	}
	return access, nil
}

func (a admin) openConfig(caller *relay.Client) (*servers.File, error) {
	if caller.Principal.Limited() {
		return nil, errLimited
	}
	return servers.Open(a.File(caller).Path)
}

// A foundServer is in the file, in the store or, for a seed, in both.
type foundServer struct {
	id     string
	inFile *servers.Entry
	stored *record
}

func (s foundServer) entry() json.RawMessage {
	if s.stored != nil {
		return s.stored.entry.JSON
	}
	return s.inFile.JSON
}

func (s foundServer) name() ServerID {
	if s.stored != nil {
		return ServerID{s.id, s.stored.Project}
	}
	return ServerID{s.id, s.inFile.Project.Folder}
}

func (a admin) workspaceOf(caller *relay.Client) string {
	if caller.Environment != nil {
		return caller.Environment.Workspace
	}
	return a.Project
}

func checkProject(project string) error {
	if project != "" && !filepath.IsAbs(project) {
		return fmt.Errorf("the project %.200q is no full path of a folder", project)
	}
	return nil
}

// findServer takes a name as the file has it, or the id that it gives.
func (a admin) findServer(ctx context.Context, caller *relay.Client, file *servers.File, in ServerID) (foundServer, error) {
	found := foundServer{id: config.IDFor(in.ID)}
	if err := checkProject(in.Project); err != nil {
		return found, err
	}
	found.inFile = file.Served(found.id, a.workspaceOf(caller))
	if in.Project != "" {
		found.inFile = file.Find(found.id, in.Project)
	}
	state, err := a.Registry.Load(ctx, a.File(caller))
	if err != nil {
		return found, err
	}
	switch c := state.records[found.id]; {
	case c == nil || c.owner == ownerLocked:
	case found.inFile == nil && (in.Project == "" || in.Project == c.Project),
		found.inFile != nil && found.inFile.Connection.Seed && found.inFile.Project.Folder == c.Project:
		found.stored = c
	}
	if found.inFile == nil && found.stored == nil {
		return found, errNoServer(file, found.id, in.Project)
	}
	return found, nil
}

func errNoServer(file *servers.File, id, project string) error {
	name := servers.ShortID(id)
	var names, folders []string
	for _, e := range file.Entries() {
		switch {
		case e.Connection.ID == id && e.Project.Folder == "":
			return fmt.Errorf("%s is a server of all your projects, and has no entry in %s; leave out --project", name, project)
		case e.Connection.ID == id:
			folders = append(folders, e.Project.Folder)
		}
		names = append(names, servers.ShortID(e.Connection.ID))
	}
	if folders != nil {
		return errServedElsewhere(name, folders)
	}
	if nearest := spell.Nearest(name, names); nearest != "" {
		return fmt.Errorf("%s has no server %s; did you mean %q?", file.Path, name, nearest)
	}
	return fmt.Errorf("%s has no server %s; `wfmcp status --wait 0` lists them", file.Path, name)
}

func (a admin) getServer(ctx context.Context, caller *relay.Client, in ServerID) (ServerEntry, error) {
	file, err := a.openConfig(caller)
	if err != nil {
		return ServerEntry{}, err
	}
	s, err := a.findServer(ctx, caller, file, in)
	if err != nil {
		return ServerEntry{}, err
	}
	masked := servers.Masked(s.entry(), a.Scrub)
	out := ServerEntry{ServerID: s.name(), File: file.Path, Owner: ownerLocked, Entry: system.Object(masked), Revision: servers.Revision(masked)}
	if s.stored != nil {
		out.File, out.Owner = "", s.stored.owner
	}
	return out, nil
}

func (a admin) removeServer(ctx context.Context, caller *relay.Client, in ServerID) (ServerChange, error) {
	return a.editConfig(ctx, caller, connectionRemoved, func(e *configEdit) error {
		s, err := a.findServer(ctx, caller, e.file, in)
		if err != nil {
			return err
		}
		e.change.ServerID, e.formerly = s.name(), s.entry()
		if s.inFile != nil {
			e.forgetSwitch = true
			err = e.file.Remove(s.inFile)
		}
		if s.stored != nil {
			e.inStore = func() error {
				_, err := a.removeConnection(ctx, caller, sourceID{s.id})
				return err
			}
		}
		return err
	})
}

func (a admin) setServerEnabled(ctx context.Context, caller *relay.Client, in ServerSwitch) (ServerChange, error) {
	kind := sourceDisabled
	if in.Enabled {
		kind = sourceEnabled
	}
	return a.editConfig(ctx, caller, kind, func(e *configEdit) error {
		id := config.IDFor(in.ID)
		if filepath.IsAbs(in.Project) && e.file.Find(id, in.Project) == nil && e.file.Served(id, in.Project) != nil {
			e.change.ServerID = ServerID{id, in.Project}
			if in.Enabled && e.file.Served(id, in.Project).Portable.Disabled {
				e.warn("%s is disabled everywhere; enable it %s", servers.ShortID(id), e.advice("without --project", "for every project first"))
			}
			return e.file.SetEnabledIn(in.Project, id, in.Enabled)
		}
		s, err := a.findServer(ctx, caller, e.file, in.ServerID)
		if err != nil {
			return err
		}
		e.change.ServerID = s.name()
		if s.stored != nil {
			e.inStore = func() error {
				_, err := a.switchSource(in.Enabled)(ctx, caller, sourceID{id})
				return err
			}
			return nil
		}
		e.forgetSwitch = true
		if err := e.file.SetEnabled(s.inFile, in.Enabled); err != nil {
			return err
		}
		if project := e.file.DisabledIn(a.workspaceOf(caller), id); project != "" && in.Enabled {
			e.warn("the project %s goes without it; %s", project, e.advice("name that with --project to enable it there", "enable it in that project too"))
		}
		return nil
	})
}

func (a admin) setToolOverride(ctx context.Context, caller *relay.Client, in ToolOverride) (ServerChange, error) {
	change, err := a.editConfig(ctx, caller, connectionUpdated, func(e *configEdit) error {
		s, err := a.findServer(ctx, caller, e.file, in.ServerID)
		if err != nil {
			return err
		}
		entry, err := in.Apply(s.id, s.entry())
		if err != nil {
			return err
		}
		return e.replace(ctx, s, entry)
	})
	if err != nil || in.Hidden == nil || *in.Hidden {
		return change, err
	}
	if s := a.Broker.Catalog().For(caller).Source(change.ID); s != nil && s.Entry != nil && !s.Entry.Offers(in.Tool) {
		change.Warnings = append(change.Warnings, fmt.Sprintf("%.100q stays hidden, by a pattern, by include_tools or by wfmcp.defaults", in.Tool))
	}
	return change, nil
}

func (a admin) tryServer(ctx context.Context, caller *relay.Client, in ServerTrial) (TrialResult, error) {
	const defaultTrialWait = 2 * time.Minute // a launcher may have to download the server
	if caller.Principal.Limited() {
		return TrialResult{}, errLimited
	}
	wait, err := waitTime(in.Wait)
	if err != nil {
		return TrialResult{}, err
	}
	if wait == 0 {
		wait = defaultTrialWait
	}
	if in.Project != "" && !config.Within(a.workspaceOf(caller), in.Project) {
		return TrialResult{}, fmt.Errorf("%.100s is served only in its project; try it there, with `wfmcp status`", in.ID)
	}
	s, err := a.source(caller, config.IDFor(in.ID))
	if err != nil {
		return TrialResult{}, err
	}
	if s.Kind == catalog.System {
		return TrialResult{}, errors.New(s.ID + " is part of the broker, not a server")
	}
	client, result := onBehalf(caller), TrialResult{Tools: []ToolSummary{}}
	a.WithTimeout(ctx, wait, func(ctx context.Context, limit time.Duration) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		result.Status = Probe(ctx, client, []*catalog.Source{s}, wait)[0]
	})
	result.Status.Error = a.Scrub(result.Status.Error)
	result.NeedsLogin = a.LoginOf(s) != nil && result.Status.Stderr == "" && strings.Contains(result.Status.Error, "wfmcp login")
	for _, tool := range a.toolsOf(s, s.Listing(client)) {
		result.Tools = append(result.Tools, ToolSummary{tool.Name, tool.Description})
	}
	return result, nil
}
