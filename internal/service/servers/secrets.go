package servers

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/secrets"
)

// MoveCredentials returns an entry with references to a batch's secrets in place of the
// credentials that it has in clear. A README's placeholder becomes a secret that is yet to be set.
func MoveCredentials(id string, entry json.RawMessage, batch *secrets.Batch) (json.RawMessage, error) {
	if label, found := secrets.Unmovable(entry); found {
		return nil, fmt.Errorf("%s: %s", id, secrets.ExplainUnmovable(label))
	}
	return secrets.ReplaceCredentials(entry, func(label, value string) string {
		if secrets.IsPlaceholder(value) {
			value = ""
		}
		return batch.Add(ShortID(id), label, value)
	}), nil
}

// InputsAsSecrets makes each of VS Code's ${input:ID} a secret that is yet to be set.
func InputsAsSecrets(id string, entry json.RawMessage, batch *secrets.Batch) json.RawMessage {
	return secrets.MapStrings(entry, func(text string) string {
		return config.ReplaceInputs(text, func(input string) (string, bool) { return batch.Add(ShortID(id), input, ""), true })
	})
}

// SecretUses returns, by a secret's name, the servers and settings that refer to it.
func (f *File) SecretUses() map[string][]string {
	uses := map[string][]string{}
	if !strings.Contains(string(f.text), "secret:") {
		return uses
	}
	for _, e := range f.Entries() {
		key := (&config.Connection{ID: e.Connection.ID, Project: e.Project.Folder}).Key()
		for _, name := range config.NamedSecrets(e.JSON) {
			uses[name] = append(uses[name], key)
		}
	}
	for key, value := range f.Settings().ForEach {
		for _, name := range config.NamedSecrets([]byte(value.Raw)) {
			uses[name] = append(uses[name], "wfmcp."+key.Str)
		}
	}
	return uses
}
