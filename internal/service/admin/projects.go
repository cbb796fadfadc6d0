package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/service/servers"
)

// commandsConfig returns the config, for telling a command that it runs in the wrong folder.
// It is nil for the dashboard, for callers who are not the owner, and if the config cannot be parsed.
func (a admin) commandsConfig(caller *relay.Client) *servers.File {
	if !caller.Principal.Local || caller.Principal.Limited() || caller.Person {
		return nil
	}
	file, err := servers.Open(a.File(caller).Path)
	if err != nil {
		return nil
	}
	return file
}

// checkServedHere returns an error if only other projects have a server, or the one that a tool's name starts with.
func (a admin) checkServedHere(caller *relay.Client, name string) error {
	scope := a.Broker.Catalog().For(caller)
	if scope.Source(name) != nil || scope.Named(name) != nil {
		return nil
	}
	file := a.commandsConfig(caller)
	if file == nil {
		return nil
	}
	var folders []string
	server := serverNameIn(name)
	for _, e := range file.Entries() {
		if serverNameIn(e.Connection.ID) != server {
			continue
		}
		if e.Project.Folder == "" || config.Within(a.workspaceOf(caller), e.Project.Folder) {
			return nil
		}
		folders = append(folders, e.Project.Folder)
	}
	if folders == nil {
		return nil
	}
	return errServedElsewhere(server, slices.Compact(folders))
}

// serverNameIn returns the first part of a connection's id or of a tool's name.
func serverNameIn(name string) string {
	for _, separator := range []string{".", "--", "__"} {
		name, _, _ = strings.Cut(name, separator)
	}
	return name
}

func errServedElsewhere(name string, folders []string) error {
	if len(folders) == 1 {
		return fmt.Errorf("%s is a server of the project %s; name that with --project", name, folders[0])
	}
	return fmt.Errorf("%s is a server of the projects %s; name one with --project", name, strings.Join(folders, ", "))
}

// checkSecretOwner refuses api.KEY in a folder whose own api has api-2.KEY. That is most likely
// a slip, and would lose the key of another project's api.
func (a admin) checkSecretOwner(caller *relay.Client, name string) error {
	file := a.commandsConfig(caller)
	if file == nil {
		return nil
	}
	for _, user := range file.SecretUses()[name] {
		id, project := config.SplitKey(user)
		label, isNamedAfter := strings.CutPrefix(name, servers.ShortID(id)+".")
		here := file.Served(id, a.workspaceOf(caller))
		if !isNamedAfter || here == nil {
			continue
		}
		own := config.NamedSecrets(here.JSON)
		i := slices.IndexFunc(own, func(secret string) bool { return strings.HasSuffix(secret, "."+label) })
		if i >= 0 && !slices.Contains(own, name) {
			return fmt.Errorf("nothing was changed, as the %s of this folder uses %s; %s belongs to the one in %s, so run this there to change it",
				servers.ShortID(id), own[i], name, cmp.Or(project, "your other folders"))
		}
	}
	return nil
}
