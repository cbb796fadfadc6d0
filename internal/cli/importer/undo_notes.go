package importer

import (
	"slices"
	"strings"
)

// noteWhatIsLeft tells of the imports that an undo leaves in place, where that matters to a client.
func (u *Undo) noteWhatIsLeft(records []record) {
	p := u.plan
	for _, rec := range records {
		if rec.Servers == nil {
			continue
		}
		c, _ := p.read(p.options.Machine.Source(rec.Path)) // one that does not load has no entries
		switch {
		case c.file.missing():
			p.note("%s is gone, so these are not put back: %s; if its project has moved, change the folder in %s or move it back, and undo again",
				rec.Path, rec.serverNames(), p.options.Config)
		case c.Project != "":
			for _, e := range p.userConnectors(c) {
				u.noteUserEntry(c, rec, e.from.file)
			}
		}
	}
}

// changes says whether the undo changes a file.
func (u *Undo) changes(f *file) bool {
	return slices.ContainsFunc(u.files, func(r *restoration) bool { return r.file == f && r.isChanged() })
}

// noteUserEntry is for a project's file whose servers are reached through an entry in the
// user's own file, where only one of the two is undone.
func (u *Undo) noteUserEntry(c *Client, rec record, user *file) {
	switch isBack, losesEntry := u.changes(c.file), u.changes(user); {
	case isBack && !losesEntry:
		u.plan.note("%s still runs wfmcp from %s, and so gets these twice: %s; `wfmcp remove NAME` takes one out of the config",
			c.Client, user.path, rec.serverNames())
	case losesEntry && !isBack && u.plan.existingConnector(c) == nil:
		u.plan.note("without the entry in %s, %s loses these in %s: %s; to put them back too, run `wfmcp import --undo %s`",
			user.path, c.Client, c.Project, rec.serverNames(), rec.Path)
	}
}

func (r record) serverNames() string {
	var names []string
	for _, s := range r.Servers {
		names = append(names, s.name())
	}
	return strings.Join(names, ", ")
}
