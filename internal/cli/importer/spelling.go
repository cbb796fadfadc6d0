package importer

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
)

// A spelling is how a client's file wrote a credential. The store has only its
// value, and an undo is to put back what was there.
type spelling string

const (
	asNumber spelling = "number"
	// asEscaped has $${ for each ${.
	asEscaped spelling = "escaped"
)

// spellings compares an entry with its copy that has references to secrets.
func (p *Plan) spellings(original gjson.Result, moved json.RawMessage) map[string]spelling {
	found := map[string]spelling{}
	mapTexts(gjson.ParseBytes(moved), nil, func(path, text string) json.RawMessage {
		was := original.Get(path)
		if was.Type == gjson.Number {
			found[path] = asNumber
		} else if strings.Contains(was.Str, "$${") && was.Str != config.ReplaceSecrets(text, p.secrets.Value) {
			found[path] = asEscaped
		}
		return configfile.Marshal(text)
	})
	return found
}

// withSecrets returns a server's entry as its client had it, with the values that its secrets have now.
func (u *Undo) withSecrets(s movedServer) json.RawMessage {
	return mapTexts(gjson.ParseBytes(s.Entry), nil, func(path, text string) json.RawMessage {
		name, isNumber := config.NumberSecret(text)
		if isNumber {
			text = config.SecretReference(name)
		}
		text = config.ReplaceSecrets(text, func(name string) (string, bool) {
			value, found := u.secret(name)
			if s.Spellings[path] == asEscaped {
				value = config.Escape(value)
			}
			return value, found
		})
		if (isNumber || s.Spellings[path] == asNumber) && config.IsNumber(text) {
			return json.RawMessage(text)
		}
		return configfile.Marshal(text)
	})
}

// mapTexts returns a value with each of its strings changed. Paths are in gjson's syntax.
func mapTexts(value gjson.Result, steps []string, change func(path, text string) json.RawMessage) json.RawMessage {
	var parts []string
	switch {
	case value.IsObject():
		for key, member := range value.ForEach {
			parts = append(parts, key.Raw+":"+string(mapTexts(member, append(steps, gjson.Escape(key.Str)), change)))
		}
		return json.RawMessage("{" + strings.Join(parts, ",") + "}")
	case value.IsArray():
		for i, item := range value.Array() {
			parts = append(parts, string(mapTexts(item, append(steps, strconv.Itoa(i)), change)))
		}
		return json.RawMessage("[" + strings.Join(parts, ",") + "]")
	case value.Type == gjson.String:
		return change(strings.Join(steps, "."), value.Str)
	}
	return json.RawMessage(value.Raw)
}
