package importer

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/wfmcp/wfmcp/internal/platform/configfile"
)

// A record is what one import did to one of the clients' files.
type record struct {
	Config string `json:"config"`
	Path   string `json:"path"`
	// Backup is empty for a file that the import made.
	Backup string `json:"backup,omitempty"`
	// Digest is that of the file as the import left it.
	Digest  string        `json:"digest"`
	Servers []movedServer `json:"servers,omitempty"`
	Added   []addition    `json:"added,omitempty"`
	// Connects says that Added has the entry that runs wfmcp.
	Connects bool `json:"connects,omitempty"`
}

// A movedServer is an entry as its client had it, with ${secret:NAME} for its credentials.
type movedServer struct {
	Keys   []string        `json:"keys"`
	Entry  json.RawMessage `json:"entry"`
	InList bool            `json:"in_list,omitempty"`
	// Spellings are those of the credentials that were not plain text, by their paths in Entry.
	Spellings map[string]spelling `json:"spellings,omitempty"`
}

func (s movedServer) name() string { return s.Keys[len(s.Keys)-1] }

// An addition is a rule, or wfmcp's entry.
type addition struct {
	Keys   []string        `json:"keys"`
	Value  json.RawMessage `json:"value"`
	ToList bool            `json:"to_list,omitempty"`
	// Existed counts the keys that the file had already.
	Existed int `json:"existed"`
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// noteAdditions completes the file's record with its planned edits.
func (f *file) noteAdditions() {
	for _, e := range f.edits {
		existed := 0
		for existed < len(e.Keys) && f.get(e.Keys[:existed+1]...).Exists() {
			existed++
		}
		// A key that is set anew is one of wfmcp's own entry, and goes with that.
		if !e.Removes() && (e.Append || existed < len(e.Keys)) {
			f.record.Added = append(f.record.Added, addition{e.Keys, configfile.Marshal(e.Value), e.Append, existed})
		}
	}
}

// readJournal returns the records of all configs, oldest first.
func readJournal(path string) (records []record, _ error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(data, &records) != nil || slices.ContainsFunc(records, record.isDamaged) {
		return nil, fmt.Errorf("%s is damaged; delete it, and `wfmcp import --undo` goes by the backups", path)
	}
	return records, nil
}

func (r record) isDamaged() bool {
	return slices.ContainsFunc(r.Servers, func(s movedServer) bool { return len(s.Keys) == 0 || s.InList && len(s.Keys) < 2 || s.Entry == nil }) ||
		slices.ContainsFunc(r.Added, func(a addition) bool { return len(a.Keys) == 0 || a.Existed < 0 })
}

// changeJournal replaces the records by what change makes of them.
func changeJournal(path string, change func([]record) []record) error {
	records, err := readJournal(path)
	if err != nil {
		return err
	}
	return configfile.Write(path, configfile.Marshal(change(records)), 0o600)
}
