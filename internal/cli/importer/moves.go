package importer

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
)

// A move is a project's change of folder since its import.
type move struct{ from, to string }

// findMoves pairs the imported projects that are gone with those that the config has in their place.
// It leaves out a project that could have gone to either of two folders, or come from either.
func (u *Undo) findMoves(records []record) []move {
	own := u.ownDocument()
	imported, gone := map[string]bool{}, map[string][]record{}
	for _, r := range records {
		folder := u.plan.options.Machine.Source(r.Path).Project
		imported[folder] = true
		inConfig := slices.ContainsFunc(own.Projects, func(p config.Project) bool { return folderOf(p.Folder) == folder })
		if folder != "" && !inConfig && r.Servers != nil && !exists(r.Path) {
			gone[folder] = append(gone[folder], r)
		}
	}
	var possible []move
	for _, project := range own.Projects {
		to := folderOf(project.Folder)
		if imported[to] {
			continue
		}
		for _, from := range slices.Sorted(maps.Keys(gone)) {
			if m := (move{from, to}); m.fits(gone[from], own) {
				possible = append(possible, m)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(possible), func(m move) bool {
		return slices.ContainsFunc(possible, func(other move) bool { return (other.from == m.from) != (other.to == m.to) })
	})
}

// fits says whether the new folder has the records' files, and gets their servers and keys from the
// config. So no key is put back in a project that does not use it already.
func (m move) fits(records []record, own *config.Document) bool {
	var names, secrets []string
	for _, s := range own.Servers {
		if folderOf(s.Project.Folder) == m.to {
			names = append(names, withoutAccount(s.Connection.ID))
			secrets = append(secrets, config.NamedSecrets(configfile.Marshal(s.Portable))...)
		}
	}
	isForeign := func(s movedServer) bool {
		return !slices.Contains(names, withoutAccount(config.IDFor(s.name()))) ||
			slices.ContainsFunc(config.NamedSecrets(s.Entry), func(secret string) bool { return !slices.Contains(secrets, secret) })
	}
	return !slices.ContainsFunc(records, func(r record) bool {
		return !exists(m.newPath(r.Path)) || slices.ContainsFunc(r.Servers, isForeign)
	})
}

func withoutAccount(id string) string {
	name, _, _ := strings.Cut(id, ".")
	return name
}

// newPath returns where a file of the old folder is now.
func (m move) newPath(path string) string {
	rel, _ := filepath.Rel(m.from, path) // both are absolute
	return filepath.Join(m.to, rel)
}

// followMoves changes the paths of the records whose projects have moved.
func (u *Undo) followMoves(records []record) {
	for i, r := range records {
		for _, m := range u.moves {
			if sameFile(r.Config, u.plan.options.Config) && within(r.Path, m.from) && !exists(r.Path) {
				records[i].Path = m.newPath(r.Path)
			}
		}
	}
}
