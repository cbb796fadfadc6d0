package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/wfmcp/wfmcp/internal/core/system"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
	"github.com/wfmcp/wfmcp/internal/service/mcpregistry"
	"github.com/wfmcp/wfmcp/internal/service/servers"
)

// A NewServer has one of Entry, Snippet and From.
type NewServer struct {
	Name    string `json:"name,omitempty" jsonschema:"SERVER or SERVER.ACCOUNT; a snippet or a registry may give it"`
	Project string `json:"project,omitempty" jsonschema:"the folder of the one project in which it is served"`
	Replace bool   `json:"replace,omitempty" jsonschema:"take the place of a server of that name"`

	Entry   system.Object   `json:"entry,omitempty" jsonschema:"a server's entry as in a config file"`
	Snippet string          `json:"snippet,omitempty" jsonschema:"the JSON, YAML or TOML that a server's README gives for any client"`
	From    *RegistryChoice `json:"from,omitempty"`

	Sandbox *servers.Sandbox `json:"sandbox,omitempty" jsonschema:"confine a local server; one from a registry is confined anyway"`
	Patch   system.Object    `json:"patch,omitempty" jsonschema:"a JSON merge patch to lay over the entry"`
}

// A RegistryChoice is a server of a registry, with the values that it asks for.
type RegistryChoice struct {
	RegistryName
	Via            string              `json:"via,omitempty" jsonschema:"one of the server's ways; unless set, the first"`
	Inputs         map[string][]string `json:"inputs,omitempty" jsonschema:"values by the names that get_registry_server gives"`
	TrustArguments bool                `json:"trust_arguments,omitempty" jsonschema:"accept the untrusted_arguments that get_registry_server gives"`
}

// A ServerUpdate has one of Entry and Patch.
type ServerUpdate struct {
	ServerID
	Revision string        `json:"revision,omitempty" jsonschema:"as get_server gave it, so that another's change is not lost"`
	Entry    system.Object `json:"entry,omitempty" jsonschema:"the whole entry; [redacted], left where get_server has it, keeps the old value"`
	Patch    system.Object `json:"patch,omitempty" jsonschema:"a JSON merge patch: members that are left out stay, and null removes one"`
}

func (a admin) addServer(ctx context.Context, caller *relay.Client, in NewServer) (ServerChange, error) {
	if caller.Principal.Limited() {
		return ServerChange{}, errLimited
	}
	sources := 0
	for _, given := range []bool{in.Entry != nil, in.Snippet != "", in.From != nil} {
		if given {
			sources++
		}
	}
	if sources != 1 {
		return ServerChange{}, errors.New("give one of entry, snippet and from")
	}
	if err := checkProject(in.Project); err != nil {
		return ServerChange{}, err
	}
	id, entry, listed, err := a.readNewServer(ctx, caller, in)
	if err == nil {
		entry, err = withCommandSplit(id, entry)
	}
	if err != nil {
		return ServerChange{}, err
	}
	return a.editConfig(ctx, caller, connectionAdded, func(e *configEdit) error {
		if listed != nil {
			entry, err = e.registryEntry(id, listed, in)
		} else if in.Sandbox != nil {
			entry, err = withSandbox(id, entry, *in.Sandbox)
		}
		if err == nil && in.Patch != nil {
			entry, err = config.Merged(id, entry, json.RawMessage(in.Patch))
		}
		if err != nil {
			return err
		}
		if in.Snippet != "" {
			entry = servers.InputsAsSecrets(id, entry, e.batch)
		}
		entry, err = servers.MoveCredentials(id, entry, e.batch)
		if err != nil {
			return err
		}
		return e.add(ctx, id, entry, in)
	})
}

// readNewServer does what needs no lock on the config. It returns an entry, or a registry's server.
func (a admin) readNewServer(ctx context.Context, caller *relay.Client, in NewServer) (id string, entry json.RawMessage, listed *mcpregistry.Server, err error) {
	switch {
	case in.Snippet != "":
		id, entry, err = servers.FromSnippet(in.Snippet, in.Name)
	case in.From != nil:
		listed, err = a.registryServer(ctx, caller, in.From.RegistryName)
		if err == nil {
			id = listed.ID()
		}
	default:
		// This holds it to the limits on an entry's size and depth.
		entry, err = config.Merged("the entry", json.RawMessage(in.Entry), json.RawMessage("{}"))
	}
	switch {
	case err != nil:
	case in.Name != "":
		id, err = config.ParseID(in.Name)
	case id == "":
		err = errors.New("the server needs a name, as in `wfmcp add NAME`")
	}
	return id, entry, listed, err
}

// withCommandSplit makes a command and arguments of a whole line, such as people copy from a README.
func withCommandSplit(id string, entry json.RawMessage) (json.RawMessage, error) {
	var given struct {
		Command string
		Args    []string
	}
	isPlain := json.Unmarshal(entry, &given) == nil // any other is judged where it is written
	words := config.CommandWords(given.Command)
	if !isPlain || words == nil {
		return entry, nil
	}
	return config.Merged(id, entry, wire.Object("command", words[0], "args", []byte(configfile.Marshal(append(words[1:], given.Args...)))))
}

func withSandbox(id string, entry json.RawMessage, sandbox servers.Sandbox) (json.RawMessage, error) {
	var target config.Target
	if json.Unmarshal(entry, &target) == nil && target.Command == "" && !sandbox.Off {
		return nil, errNoProcess(id)
	}
	return config.Merged(id, entry, configfile.Marshal(map[string]any{"wfmcp": map[string]any{"sandbox": sandbox.Setting()}}))
}

func errNoProcess(id string) error {
	return fmt.Errorf("%s runs no command on this machine, so there is nothing to confine; leave out the sandbox", servers.ShortID(id))
}

func (e *configEdit) registryEntry(id string, listed *mcpregistry.Server, in NewServer) (json.RawMessage, error) {
	index, err := listed.Choose(in.From.Via, e.admin.mayUseMachine(e.caller))
	if err != nil {
		return nil, err
	}
	request := mcpregistry.Request{
		Inputs: in.From.Inputs, TrustArguments: in.From.TrustArguments,
		Secret: func(label, value string) string { return e.batch.Add(servers.ShortID(id), label, value) },
	}
	if in.Sandbox != nil {
		request.Sandbox = *in.Sandbox
		if !listed.WithOptions().Options[index].Local && !in.Sandbox.Off {
			return nil, errNoProcess(id)
		}
	}
	entry, warnings, err := listed.Entry(index, request)
	e.change.Warnings = append(e.change.Warnings, warnings...)
	return entry, err
}

func (e *configEdit) add(ctx context.Context, id string, entry json.RawMessage, in NewServer) error {
	if err := e.permitEntry(id, entry); err != nil {
		return err
	}
	state, err := e.admin.Registry.Load(ctx, e.admin.File(e.caller))
	if err != nil {
		return err
	}
	name, old := servers.ShortID(id), e.file.Find(id, in.Project)
	var written *servers.Entry
	switch c := state.records[id]; {
	case c != nil && c.owner != ownerLocked && c.Project == in.Project:
		return fmt.Errorf("%s is a connection that the store rules; remove it first, or choose another name", name)
	case old == nil:
		written, err = e.file.Add(id, in.Project, entry)
	case in.Replace:
		e.formerly = old.JSON
		written, err = e.file.Set(old, entry)
	default:
		return fmt.Errorf("%s has a server %s already; choose another name, or %s", e.file.Path, name, e.advice("pass --replace", "edit or remove that one"))
	}
	if err != nil {
		return err
	}
	e.change.ServerID, e.entry, e.forgetSwitch = ServerID{id, written.Project.Folder}, entry, true
	if served := e.file.Served(id, e.admin.workspaceOf(e.caller)); served != nil && len(served.Project.Folder) > len(written.Project.Folder) {
		e.warn("the project %s has a server %s of its own, which is served there instead", served.Project.Folder, name)
	}
	if in.From != nil && !e.file.ReadsAsWritten(written) {
		return fmt.Errorf("%s would take some of the registry's text for a variable; add the server to a config of wfmcp's own", e.file.Path)
	}
	return e.checkWritten(written, nil)
}

func (a admin) updateServer(ctx context.Context, caller *relay.Client, in ServerUpdate) (ServerChange, error) {
	if (in.Entry == nil) == (in.Patch == nil) {
		return ServerChange{}, errors.New("give one of entry and patch")
	}
	return a.editConfig(ctx, caller, connectionUpdated, func(e *configEdit) error {
		s, err := a.findServer(ctx, caller, e.file, in.ServerID)
		if err != nil {
			return err
		}
		old := s.entry()
		masked := servers.Masked(old, a.Scrub)
		if in.Revision != "" && in.Revision != servers.Revision(masked) {
			return fmt.Errorf("%s has been changed since it was read; read it again", s.id)
		}
		base, patch := masked, json.RawMessage(in.Patch)
		if in.Entry != nil {
			base, patch = json.RawMessage(in.Entry), json.RawMessage("{}")
		}
		edited, err := config.Merged(s.id, base, patch)
		if err != nil {
			return err
		}
		// A stored entry is encrypted as it is.
		if s.stored == nil {
			edited, err = servers.MoveCredentials(s.id, edited, e.batch)
			if err != nil {
				return err
			}
		}
		entry, err := servers.Unmasked(edited, masked, old)
		if err != nil {
			return err
		}
		if err := e.permitUpdate(s, masked, edited, entry); err != nil {
			return err
		}
		return e.replace(ctx, s, entry)
	})
}

// permitUpdate lets a caller who is not trusted with all of an entry tune it, or else
// give one that holds nothing of the old one's that they cannot see.
func (e *configEdit) permitUpdate(s foundServer, masked, edited, entry json.RawMessage) error {
	a := e.admin
	namesSecrets := len(config.NamedSecrets(masked))+len(config.NamedSecrets(e.foreign(edited))) > 0
	if a.mayUseMachine(e.caller) && (a.mayNameSecrets(e.caller) || !namesSecrets) {
		return e.permitEntry(s.id, entry)
	}
	_, notTuning := config.Entry{JSON: masked}.Patched(s.id, e.foreign(servers.MergePatch(masked, edited)), false)
	if notTuning == nil {
		return nil
	}
	if servers.HasMask(edited) {
		return notTuning
	}
	return e.permitEntry(s.id, edited)
}
