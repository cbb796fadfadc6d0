package importer

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
	"github.com/wfmcp/wfmcp/internal/platform/secrets"
)

// A SecretStore keeps the credentials that would otherwise stand in the config.
type SecretStore interface {
	// Read returns every secret's value, by name.
	Read() (map[string]string, error)
	Set(values map[string]string) error
}

// inputLabel starts the second half of the name of a secret that answers one of VS Code's inputs.
const inputLabel = "input."

// NewSecrets returns the names of the secrets that Apply stores.
func (p *Plan) NewSecrets() []string { return slices.Sorted(maps.Keys(p.secrets.Values())) }

// comparable returns a value of an entry as text that is the same whether its credentials
// stand in it or in the store, and whether its inputs have been answered or not.
func (p *Plan) comparable(value json.RawMessage) string {
	return string(mapTexts(gjson.ParseBytes(value), nil, func(_, text string) json.RawMessage {
		if name, ok := config.NumberSecret(text); ok {
			if number, _ := p.secrets.Value(name); config.IsNumber(number) {
				return json.RawMessage(number)
			}
		}
		text = config.ReplaceInputs(config.EscapeLiterals(text), func(id string) (string, bool) { return "${" + secrets.NamePart(inputLabel+id) + "}", true })
		return configfile.Marshal(config.ReplaceSecrets(text, func(name string) (string, bool) {
			value, found := p.secrets.Value(name)
			if _, id, isInput := strings.Cut(name, "."+inputLabel); isInput {
				return "${" + inputLabel + id + "}", found
			}
			return config.Escape(value), found
		}))
	}))
}

// secretObstacle says why an entry would bring a credential into the config in clear.
func (p *Plan) secretObstacle(e *entry) string {
	label, found := secrets.Unmovable(configfile.Marshal(e.Portable))
	if !found || p.options.Secrets == nil {
		return ""
	}
	return "its " + secrets.ExplainUnmovable(label) + ", and import again"
}

// askForInputs has the passwords that VS Code would prompt for become secrets.
func (p *Plan) askForInputs(e *entry, s *server) {
	if p.options.Secrets == nil || s.entry.Disabled {
		return
	}
	secrets.MapStrings(configfile.Marshal(s.entry), func(text string) string {
		return config.ReplaceInputs(text, func(id string) (string, bool) {
			if s.inputs[id] == "" {
				s.inputs[id] = p.answer(e, s, id)
			}
			return "", false
		})
	})
}

// answer returns the reference to an input's secret, or "" where it has none. Each is asked once.
func (p *Plan) answer(e *entry, s *server, id string) string {
	f, key := e.from.file, [2]string{e.from.Path, id}
	if reference, asked := p.answers[key]; asked || p.options.Machine.Getenv(config.InputVariable(id)) != "" {
		return reference
	}
	p.answers[key] = ""
	for _, input := range append(f.get("inputs").Array(), f.get("mcp", "inputs").Array()...) {
		if input.Get("id").Str != id || !input.Get("password").Bool() {
			continue
		}
		value := ""
		if p.options.AskPassword != nil {
			value = p.options.AskPassword(e.from.Source, e.Name(), cmp.Or(input.Get("description").Str, id))
		}
		if value == "" {
			p.note("%s needs the password %q, which an import asks for unless it has --yes or --dry-run", s.id, id)
		} else {
			p.answers[key] = p.secrets.Add(keyOf(s.id), inputLabel+id, value)
		}
		break
	}
	return p.answers[key]
}

func (s *server) withAnswers(entry json.RawMessage) json.RawMessage {
	return secrets.MapStrings(entry, func(text string) string {
		return config.ReplaceInputs(text, func(id string) (string, bool) { return s.inputs[id], s.inputs[id] != "" })
	})
}

// written returns a new server's entry as the config is to have it, without credentials.
func (p *Plan) written(s *server) json.RawMessage {
	entry := s.withAnswers(configfile.Marshal(s.entry))
	if p.options.Secrets == nil {
		return entry
	}
	return secrets.ReplaceCredentials(entry, func(label, value string) string { return p.secrets.Add(keyOf(s.id), label, value) })
}

// withoutSecrets returns an entry of a client's file with references in place of the
// credentials that the config has as secrets, and notes it for the file's backup.
func (p *Plan) withoutSecrets(e *entry) json.RawMessage {
	f, own := e.from.file, map[string]string{}
	for _, name := range e.server.secrets {
		if value, found := p.secrets.Value(name); found {
			own[value] = config.SecretReference(name)
		}
	}
	raw := json.RawMessage(f.get(e.Keys...).Raw)
	if len(own) == 0 {
		return raw
	}
	// In the client's form, a key with a ${ in it may look like one with a variable.
	var braced []string
	for _, value := range longestFirst(own) {
		if strings.Contains(value, "${") {
			braced = append(braced, config.Escape(value), own[value], value, own[value])
		}
	}
	raw = secrets.MapStrings(raw, strings.NewReplacer(braced...).Replace)
	raw = secrets.ReplaceCredentials(raw, func(_, value string) string { return cmp.Or(own[value], p.withOwnParts(value, own)) })
	// The client's form of the entry may have one where wfmcp's does not. But a password that
	// is also the name of its server or its user is no credential in those places.
	inClear := e.Name() + "\n" + string(p.own.file.text) + string(p.own.file.next)
	maps.DeleteFunc(own, func(value, _ string) bool { return strings.Contains(inClear, value) })
	maps.Copy(f.references, own)
	raw = secrets.MapStrings(raw, newReplacer(own, false).Replace)
	f.backupEdits = append(f.backupEdits, configfile.Edit{Keys: e.Keys, Value: raw})
	return raw
}

// withOwnParts is for a credential with a variable in a form of its client's, such as ab12$SUFFIX.
// It puts references in place of the parts that are secrets, if an undo can take them out again.
func (p *Plan) withOwnParts(value string, references map[string]string) string {
	if !strings.ContainsAny(value, "$%{") {
		return value
	}
	var pairs []string
	for _, part := range longestFirst(references) {
		pairs = append(pairs, part, references[part])
	}
	replaced := strings.NewReplacer(pairs...).Replace(value)
	if config.ReplaceSecrets(replaced, p.secrets.Value) != value {
		return value
	}
	return replaced
}

// newReplacer leaves short values alone, which may as well be ordinary words. With inFile,
// it also finds the values as they stand between quotes.
func newReplacer(references map[string]string, inFile bool) *strings.Replacer {
	const shortest = 12
	var pairs []string
	for _, value := range longestFirst(references) {
		if len(value) >= shortest && inFile {
			pairs = append(pairs, betweenQuotes(value), references[value])
		}
		if len(value) >= shortest {
			pairs = append(pairs, value, references[value])
		}
	}
	return strings.NewReplacer(pairs...)
}

func longestFirst(references map[string]string) []string {
	return slices.SortedFunc(maps.Keys(references), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

func betweenQuotes(text string) string {
	quoted := configfile.Marshal(text)
	return string(quoted[1 : len(quoted)-1])
}

// backupText returns a client's file as it was, but for the credentials that have moved to the store.
func (f *file) backupText() ([]byte, error) {
	if len(f.backupEdits) == 0 {
		return f.saved, nil
	}
	// On the text, this keeps the layout and reaches comments. In YAML it can break the syntax.
	replace := func(text []byte) []byte {
		replaced := []byte(newReplacer(f.references, true).Replace(string(text)))
		if _, err := config.ToJSON(f.path, replaced); err != nil {
			return text
		}
		return replaced
	}
	text := replace(f.text)
	for _, e := range f.backupEdits {
		var err error
		text, err = configfile.Change(f.path, text, e.Keys, configfile.Marshal(e.Value))
		if err != nil {
			return nil, err
		}
	}
	return configfile.AsSaved(replace(text), f.saved), nil
}
