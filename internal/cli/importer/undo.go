package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
)

// An Undo takes wfmcp out of the clients' files and puts their servers back. It has been
// checked, and has written nothing yet. It leaves the config and the secrets as they are.
type Undo struct {
	Changes []Change `json:"changes"`
	Notes   []string `json:"notes"`

	// plan reads the files.
	plan  *Plan
	files []*restoration
	moves []move
	// lost are the secrets that the entries to put back name, and the store does not have.
	lost []string
}

// A restoration is one file on its way back.
type restoration struct {
	*file
	// current is its text so far.
	current []byte
	// deleted says that the import made the file, and that nothing else is in it.
	deleted bool
}

func (r *restoration) isChanged() bool { return r.deleted || !bytes.Equal(r.current, r.text) }

// NewUndo works out how to undo the imports into o.Config: in the files of o.Sources or,
// with none, in every file that it can find.
func NewUndo(o Options) (*Undo, error) {
	u := &Undo{Changes: []Change{}, plan: newPlan(o)}
	records, err := readJournal(o.Journal)
	if err != nil {
		return nil, err
	}
	records = slices.DeleteFunc(records, func(r record) bool { return !sameFile(r.Config, o.Config) })
	u.moves = u.findMoves(records)
	u.followMoves(records)
	sources := o.Sources
	if sources == nil {
		sources = u.findSources(records)
	}
	for _, source := range sources {
		own := slices.DeleteFunc(slices.Clone(records), func(r record) bool { return !sameFile(r.Path, source.Path) })
		if err := u.restore(source, own); err != nil {
			return nil, err
		}
	}
	u.noteWhatIsLeft(records)
	u.Notes = append([]string{}, u.plan.Notes...)
	if err := u.plan.secrets.Err; err != nil {
		return nil, err
	}
	return u, u.checkLost()
}

// checkLost refuses to put a server back without its key while the config still names that,
// since the import has most likely used another store.
func (u *Undo) checkLost() error {
	named := config.NamedSecrets([]byte(u.plan.open(u.plan.options.Config).content.Raw))
	needed := slices.DeleteFunc(named, func(name string) bool { return !slices.Contains(u.lost, name) })
	if len(needed) == 0 {
		return nil
	}
	return fmt.Errorf("nothing was written, as this store lacks the keys to put back: %s; "+
		"give the --state-dir or --store that the import had, or set each with `wfmcp secret set`", strings.Join(needed, ", "))
}

// ownDocument returns wfmcp's config, which is empty if it does not load.
func (u *Undo) ownDocument() *config.Document {
	f := u.plan.open(u.plan.options.Config)
	document, err := config.ParseDocument(f.path, f.text, config.Scope{})
	if err != nil {
		return &config.Document{}
	}
	return document
}

// findSources returns each once: the user's files, those of the projects that the config
// has, and those that an import has changed.
func (u *Undo) findSources(records []record) (sources []Source) {
	m := u.plan.options.Machine
	found := m.Find()
	for _, project := range u.ownDocument().Projects {
		m.WorkDir = project.Folder
		found = append(found, m.Find()...)
	}
	for _, r := range records {
		source := m.Source(r.Path)
		source.named = false
		found = append(found, source)
	}
	for _, source := range found {
		if !slices.ContainsFunc(sources, func(other Source) bool { return sameFile(other.Path, source.Path) }) {
			sources = append(sources, source)
		}
	}
	return sources
}

// restore plans the changes to one file, by its records, which are oldest first.
func (u *Undo) restore(source Source, records []record) error {
	p := u.plan
	c, _ := p.read(source) // a file of rules has no servers
	switch f := c.file; {
	case f.err != nil && source.named:
		return f.err
	case f.missing() && len(records) > 0:
		return nil // noteWhatIsLeft tells of it
	case f.err != nil && len(records) > 0:
		p.note("%s is left out: %s", f.path, firstLine(f.err))
		return nil
	case f.err != nil:
		return nil
	}
	r := &restoration{file: c.file, current: c.file.text}
	for _, e := range c.entries {
		if p.startsThisBroker(e) {
			r.changes = append(r.changes, fmt.Sprintf("take out the entry %q", e.Name()))
			r.edits = append(r.edits, configfile.Edit{Keys: e.Keys})
		}
	}
	if r.edits != nil && !slices.ContainsFunc(records, func(r record) bool { return r.Connects }) {
		records = append(u.recordsFromBackups(c, records), records...)
		if len(records) == 0 {
			p.note("no import has taken servers out of %s, or its backup is gone, so none is put back", r.path)
		}
	}
	if err := r.apply(r.edits...); err != nil {
		return err
	}
	for _, rec := range slices.Backward(records) {
		if err := u.reverse(r, rec); err != nil {
			return err
		}
	}
	if len(records) > 0 {
		u.useBackup(r, records)
	}
	if r.isChanged() {
		u.Changes = append(u.Changes, Change{r.path, r.changes})
	}
	u.files = append(u.files, r)
	return nil
}

func (r *restoration) apply(edits ...configfile.Edit) (err error) {
	r.current, err = configfile.Apply(r.path, r.current, edits)
	if err != nil || len(edits) == 0 {
		return err
	}
	content, err := config.ToJSON(r.path, r.current)
	if err != nil {
		return fmt.Errorf("nothing was written, as the result would not load:\n%w", err)
	}
	r.content = gjson.ParseBytes(content)
	return nil
}

// reverse undoes one record, and leaves alone whatever has been changed since.
func (u *Undo) reverse(r *restoration, rec record) error {
	var names []string
	for _, s := range rec.Servers {
		name, entry := s.name(), u.withSecrets(s)
		e := configfile.Edit{Keys: s.Keys, Value: entry}
		if s.InList {
			e.Keys, e.Append = s.Keys[:len(s.Keys)-1], true
		}
		if now := r.get(s.Keys...); now.Exists() {
			if !configfile.Equal([]byte(now.Raw), entry) {
				u.plan.note("%s has another server %q by now, which stays", r.path, name)
			}
			continue
		}
		if err := r.apply(e); err != nil {
			return err
		}
		names = append(names, name)
	}
	if names != nil {
		r.changes = append(r.changes, "put back "+strings.Join(names, ", "))
	}
	for _, a := range slices.Backward(rec.Added) {
		if err := r.takeOut(a); err != nil {
			return err
		}
	}
	return nil
}

// secret returns a secret's value, and notes one that is lost.
func (u *Undo) secret(name string) (string, bool) {
	value, found := u.plan.secrets.Value(name)
	if !found {
		u.lost = append(u.lost, name)
		u.plan.note("the secret %s is gone; write its value in place of %s", name, config.SecretReference(name))
	}
	return value, found
}

// takeOut removes an addition, and the maps and lists that were made for it if they are empty.
func (r *restoration) takeOut(a addition) error {
	isValue := func(value gjson.Result) bool { return configfile.Equal([]byte(value.Raw), a.Value) }
	now, e := r.get(a.Keys...), configfile.Edit{Keys: a.Keys}
	if a.ToList {
		e.Value, e.Drop = a.Value, true
	}
	if a.ToList && slices.ContainsFunc(now.Array(), isValue) || !a.ToList && isValue(now) {
		if err := r.apply(e); err != nil {
			return err
		}
		r.changes = append(r.changes, fmt.Sprintf("take %.100s out of %s", a.Value, strings.Join(a.Keys, ".")))
	}
	for depth := len(a.Keys); depth > a.Existed; depth-- {
		if left := r.get(a.Keys[:depth]...).Raw; left == "{}" || left == "[]" {
			if err := r.apply(configfile.Edit{Keys: a.Keys[:depth]}); err != nil {
				return err
			}
		}
	}
	return nil
}

// useBackup gives a file that nobody has touched since the import its old text, with the
// comments and the layout of its entries, if that says the same as what was put together.
func (u *Undo) useBackup(r *restoration, records []record) {
	first, last := records[0], records[len(records)-1]
	if first.Backup == "" && r.content.Raw == "{}" && last.Digest == digestOf(r.saved) {
		r.deleted, r.changes = true, append(r.changes, "delete the file, which the import made")
	}
	// Between two imports, a comment may have been added that the first backup lacks.
	if len(records) > 1 || last.Digest != digestOf(r.saved) || first.Backup == "" {
		return
	}
	text, saved, err := config.ReadText(first.Backup)
	if err != nil {
		return
	}
	old := []byte(config.ReplaceSecrets(string(text), func(name string) (string, bool) {
		value, found := u.plan.secrets.Value(name)
		return betweenQuotes(value), found
	}))
	for _, s := range first.Servers {
		if len(s.Spellings) == 0 {
			continue
		}
		old, err = configfile.Change(r.path, old, s.Keys, json.RawMessage(r.get(s.Keys...).Raw))
		if err != nil {
			return
		}
	}
	if content, err := config.ToJSON(r.path, old); err == nil && configfile.Equal(content, []byte(r.content.Raw)) {
		r.current, r.next = old, configfile.AsSaved(old, saved)
		if bytes.Equal(old, text) {
			r.next = saved // which may have both kinds of line end
		}
	}
}

// recordsFromBackups stands in for a journal that is lost, or is in another state folder.
// It takes each server that a backup has, and that the file lacks, for one that was moved.
func (u *Undo) recordsFromBackups(c *Client, known []record) (records []record) {
	for _, backup := range c.file.backups(u.plan.options.Backups) {
		if slices.ContainsFunc(known, func(r record) bool { return r.Backup == backup }) {
			continue
		}
		text, _, err := config.ReadText(backup)
		var document *config.Document
		if err == nil {
			document, err = config.ParseDocument(c.Path, text, config.Scope{Project: c.Project})
		}
		if err != nil {
			continue // it has no servers to give
		}
		content, _ := config.ToJSON(c.Path, text) // it has just been parsed
		rec := record{Backup: backup}
		for _, s := range document.Servers {
			if s.Brokers == nil && !c.file.get(s.Keys...).Exists() {
				entry := configfile.Get(gjson.ParseBytes(content), s.Keys...)
				moved := movedServer{Keys: s.Keys, Entry: json.RawMessage(entry.Raw), InList: document.Layout == config.ContinueLayout}
				rec.Servers = append(rec.Servers, moved)
			}
		}
		records = append(records, rec)
	}
	return records
}

// Apply writes the files, and tells done of each.
func (u *Undo) Apply(done func(path string, deleted bool)) error {
	var err error
	for _, r := range u.files {
		err = errors.Join(err, configfile.CheckUnchanged(r.path, r.saved))
	}
	if err != nil {
		return err
	}
	o := u.plan.options
	for _, r := range u.files {
		if !r.isChanged() {
			continue
		}
		if err := r.write(); err != nil {
			return err
		}
		done(r.path, r.deleted)
		err := changeJournal(o.Journal, func(records []record) []record {
			u.followMoves(records)
			return slices.DeleteFunc(records, func(rec record) bool { return sameFile(rec.Config, o.Config) && sameFile(rec.Path, r.path) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *restoration) write() error {
	info, err := os.Stat(r.path)
	switch {
	case err != nil:
		return err
	case r.deleted:
		return os.Remove(r.path)
	case r.next == nil:
		r.next = configfile.AsSaved(r.current, r.saved)
	}
	return configfile.Write(r.path, r.next, info.Mode().Perm())
}
