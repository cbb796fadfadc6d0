package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/core/system"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/platform/secrets"
	"github.com/wfmcp/wfmcp/internal/platform/spell"
	"github.com/wfmcp/wfmcp/internal/service/servers"
)

// The operations on the secrets that configs name. These three are for People, and give no value.
const (
	ListSecrets  Operation[None, SecretList]            = "list_secrets"
	SetSecret    Operation[SecretValue, SecretChange]   = "set_secret"
	RemoveSecret Operation[SecretRemoval, SecretChange] = "remove_secret"
)

// These are for the import, which compares clients' credentials with the stored ones, and
// puts them back when it is undone. They are the owner's alone.
const (
	// ReadSecrets returns every secret's value, by name.
	ReadSecrets Operation[None, map[string]string] = "read_secrets"
	// SetSecrets stores values by name.
	SetSecrets Operation[map[string]string, None] = "set_secrets"
)

// The kinds of event that name a secret.
const (
	secretSet     events.Kind = "secret_set"
	secretRemoved events.Kind = "secret_removed"
)

// A SecretStatus is a secret that is stored, or that the config names.
type SecretStatus struct {
	Name    string    `json:"name"`
	Set     bool      `json:"set"`
	Updated time.Time `json:"updated,omitzero"`
	UsedBy  []string  `json:"used_by" jsonschema:"the servers and settings of this config that name it"`
}

// A SecretList is sorted by name.
type SecretList struct {
	Secrets []SecretStatus `json:"secrets"`
}

// A SecretValue is a secret to store.
type SecretValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A SecretRemoval names a secret to delete.
type SecretRemoval struct {
	Name  string `json:"name"`
	Force bool   `json:"force,omitempty" jsonschema:"also if a setting at the top of the config names it"`
}

// A SecretChange says whom a change concerns.
type SecretChange struct {
	Name     string   `json:"name"`
	UsedBy   []string `json:"used_by"`
	Warnings []string `json:"warnings,omitempty"`
}

func (a admin) secretTools() []system.Tool {
	return []system.Tool{
		system.Typed(system.Info{
			Name: string(ListSecrets), ReadOnly: true, Description: "List the secrets' names, with the servers that use each. It gives no value.",
		}, a.listSecrets),
		system.Typed(system.Info{
			Name: string(SetSecret), Secret: true, Idempotent: true, Description: "Store a secret, encrypted, for ${secret:NAME}.",
		}, a.setSecret),
		system.Typed(system.Info{Name: string(RemoveSecret), Destructive: true, Description: "Delete a secret."}, a.removeSecret),
	}
}

func (a admin) secretOperations() []Definition {
	return []Definition{
		ReadSecrets.Define(func(ctx context.Context, _ Caller, _ None) (map[string]string, error) { return a.Secrets.Values(ctx) }),
		SetSecrets.Define(func(ctx context.Context, caller Caller, values map[string]string) (None, error) {
			return None{}, a.setSecrets(ctx, caller.Client, values)
		}),
	}
}

// mayNameSecrets reports whether a caller may put ${secret:NAME} in an entry, which sends
// the secret to a server of their choice.
func (a admin) mayNameSecrets(caller *relay.Client) bool {
	return caller.Operator || a.Local && caller.Principal.Local
}

func (a admin) permitSecrets(caller *relay.Client, entry json.RawMessage) error {
	if names := config.NamedSecrets(entry); len(names) > 0 && !a.mayNameSecrets(caller) {
		return fmt.Errorf("the entry names the secret %s, which this caller may not send anywhere; use the wfmcp command on the broker's machine", names[0])
	}
	return nil
}

// secretStatuses needs no key, and so has no times.
func (a admin) secretStatuses(ctx context.Context, caller *relay.Client) ([]SecretStatus, error) {
	uses := map[string][]string{}
	// A config that cannot be parsed must not keep a secret from being set.
	if file, err := servers.Open(a.File(caller).Path); err == nil {
		uses = file.SecretUses()
	}
	state, err := a.Registry.Load(ctx, a.File(caller))
	if err != nil {
		return nil, err
	}
	for _, c := range state.records {
		for _, name := range config.NamedSecrets(c.entry.JSON) {
			uses[name] = append(uses[name], c.key.ID)
		}
	}
	stored, err := a.Secrets.Names(ctx)
	if err != nil {
		return nil, err
	}
	statuses := []SecretStatus{}
	names := slices.AppendSeq(slices.Clone(stored), maps.Keys(uses))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		slices.Sort(uses[name])
		statuses = append(statuses, SecretStatus{Name: name, Set: slices.Contains(stored, name), UsedBy: append([]string{}, slices.Compact(uses[name])...)})
	}
	return statuses, nil
}

func (a admin) listSecrets(ctx context.Context, caller *relay.Client, _ None) (SecretList, error) {
	if caller.Principal.Limited() {
		return SecretList{}, errLimited
	}
	statuses, err := a.secretStatuses(ctx, caller)
	if err != nil {
		return SecretList{}, err
	}
	all, err := a.Secrets.All(ctx)
	for i, s := range statuses {
		statuses[i].Updated = all[s.Name].Updated
	}
	return SecretList{statuses}, err
}

// beginSecretChange returns what is known of all secrets, and of the one with a name.
func (a admin) beginSecretChange(ctx context.Context, caller *relay.Client, name string) (all []SecretStatus, one SecretStatus, err error) {
	switch {
	case caller.Principal.Limited():
		return nil, one, errLimited
	case !a.mayUseMachine(caller): // a secret may be a command's argument, or where other credentials go
		return nil, one, fmt.Errorf("a secret may be part of any entry; to change one, %w", config.ErrNeedsLocal)
	}
	if err := config.CheckSecretName(name); err != nil {
		return nil, one, err
	}
	if err := a.checkSecretOwner(caller, name); err != nil {
		return nil, one, err
	}
	all, err = a.secretStatuses(ctx, caller)
	if i := slices.IndexFunc(all, func(s SecretStatus) bool { return s.Name == name }); i >= 0 {
		return all, all[i], err
	}
	return all, SecretStatus{Name: name, UsedBy: []string{}}, err
}

func (a admin) setSecret(ctx context.Context, caller *relay.Client, in SecretValue) (SecretChange, error) {
	_, status, err := a.beginSecretChange(ctx, caller, in.Name)
	if err != nil {
		return SecretChange{}, err
	}
	if err := a.setSecrets(ctx, caller, map[string]string{in.Name: in.Value}); err != nil {
		return SecretChange{}, err
	}
	change := SecretChange{Name: in.Name, UsedBy: status.UsedBy}
	if len(strings.TrimSpace(in.Value)) < secrets.ShortestRedacted {
		change.Warnings = []string{fmt.Sprintf("it has fewer than %d characters, and so is not redacted where a server prints it", secrets.ShortestRedacted)}
	}
	return change, a.secretChanged(ctx, status)
}

func (a admin) setSecrets(ctx context.Context, caller *relay.Client, values map[string]string) error {
	if err := a.Secrets.Set(ctx, values); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		a.Events.Publish(events.Event{Kind: secretSet, Principal: caller.Principal.Name, Details: map[string]any{"name": name}})
	}
	return nil
}

// secretChanged puts a change into force, in other brokers too, before its caller hears of it.
func (a admin) secretChanged(ctx context.Context, status SecretStatus) error {
	if len(status.UsedBy) > 0 {
		defer waitForPropagation(ctx)
	}
	return a.Redefine(context.WithoutCancel(ctx))
}

func (a admin) removeSecret(ctx context.Context, caller *relay.Client, in SecretRemoval) (SecretChange, error) {
	all, status, err := a.beginSecretChange(ctx, caller, in.Name)
	switch {
	case err != nil:
	case !status.Set:
		err = errNoSecret(in.Name, all)
	case !in.Force && slices.ContainsFunc(status.UsedBy, func(user string) bool { return strings.HasPrefix(user, "wfmcp.") }):
		err = fmt.Errorf("%s is used by %s, and no broker would start without it; take it out of the config first, or pass --force",
			in.Name, strings.Join(status.UsedBy, ", "))
	default:
		err = a.Secrets.Remove(ctx, in.Name)
	}
	if err != nil {
		return SecretChange{}, err
	}
	a.Events.Publish(events.Event{Kind: secretRemoved, Principal: caller.Principal.Name, Details: map[string]any{"name": in.Name}})
	change := SecretChange{Name: in.Name, UsedBy: status.UsedBy}
	if len(status.UsedBy) > 0 {
		change.Warnings = []string{fmt.Sprintf("%s cannot be used until you run `wfmcp secret set %s`", strings.Join(status.UsedBy, ", "), in.Name)}
	}
	return change, a.secretChanged(ctx, status)
}

func errNoSecret(name string, all []SecretStatus) error {
	var names []string
	for _, s := range all {
		if s.Set {
			names = append(names, s.Name)
		}
	}
	if nearest := spell.Nearest(name, names); nearest != "" {
		return fmt.Errorf("there is no secret %s; did you mean %q?", name, nearest)
	}
	return errors.New("there is no secret " + name + "; `wfmcp secret list` names them")
}
