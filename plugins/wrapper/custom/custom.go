// Package custom is the wrapper plugin that a config shapes. Its plugin.json
// describes the settings.
package custom

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/wrapper"
)

type settings struct {
	Name, Description string
	Rename            map[string]string
	Arguments         map[string]json.RawMessage
	ParseJSON         bool            `json:"parse_json"`
	OutputSchema      json.RawMessage `json:"output_schema"`
	Repeatable        *bool
	Outcomes          []rule
}

type rule struct {
	Name, On, Contains, At string
	Equals                 json.RawMessage
	Empty                  *bool
}

// Setup reads the config.
func Setup(w *wrapper.Wrapper) error {
	s := new(settings)
	w.Describe, w.Input, w.Output = s.describe, s.input, s.output
	return pdk.Config(s)
}

func (s *settings) describe(tool wrapper.Tool, spec *wrapper.Spec) (err error) {
	spec.Name = strings.ReplaceAll(cmp.Or(s.Name, "{tool}"), "{tool}", tool.Name)
	spec.Description = cmp.Or(s.Description, spec.Description)
	if s.OutputSchema != nil {
		spec.OutputSchema = s.OutputSchema
	} else if s.ParseJSON {
		spec.OutputSchema = json.RawMessage("{}")
	}
	if s.Repeatable != nil {
		spec.Repeatable = *s.Repeatable
	}
	for _, r := range s.Outcomes {
		if !slices.Contains(spec.Outcomes, r.Name) {
			spec.Outcomes = append(spec.Outcomes, r.Name)
		}
	}
	if len(s.Rename)+len(s.Arguments) > 0 {
		if spec.InputSchema, err = s.inputSchema(tool.InputSchema); err != nil {
			return fmt.Errorf("the tool %q: %w", tool.Name, err)
		}
	}
	return nil
}

// inputSchema leaves out the fixed arguments, and renames the others.
func (s *settings) inputSchema(raw json.RawMessage) (json.RawMessage, error) {
	var whole map[string]any
	var parts struct {
		Properties map[string]json.RawMessage
		Required   []string
	}
	if err := cmp.Or(decode(raw, &whole), json.Unmarshal(raw, &parts)); err != nil {
		return nil, err
	}
	properties, required := map[string]json.RawMessage{}, []string{}
	for name, property := range parts.Properties {
		if s.Arguments[name] != nil {
			continue
		}
		shown := cmp.Or(s.Rename[name], name)
		if properties[shown] != nil {
			return nil, fmt.Errorf("two of its arguments would be named %q", shown)
		}
		properties[shown] = property
	}
	for _, name := range parts.Required {
		if s.Arguments[name] == nil {
			required = append(required, cmp.Or(s.Rename[name], name))
		}
	}
	whole["properties"], whole["required"] = properties, required
	return json.Marshal(whole)
}

func (s *settings) input(_ string, arguments map[string]json.RawMessage) error {
	given := maps.Clone(arguments)
	for _, shown := range s.Rename {
		delete(arguments, shown)
	}
	for name, shown := range s.Rename {
		// Under its old name, a value has not been held to the schema.
		if delete(arguments, name); given[shown] != nil {
			arguments[name] = given[shown]
		}
	}
	maps.Copy(arguments, s.Arguments)
	return nil
}

func (s *settings) output(_ string, result wrapper.ToolResult, out *wrapper.Result) error {
	text := result.Text()
	if s.ParseJSON && out.Outcome == wrapper.OK {
		var parsed json.RawMessage
		if err := json.Unmarshal([]byte(text), &parsed); err != nil {
			out.Outcome, out.Output = wrapper.Error, map[string]any{"text": text, "error": "the text is not JSON: " + err.Error()}
			out.Events = append(out.Events, wrapper.Event{Kind: "parse_failed", Payload: map[string]any{"error": err.Error()}})
		} else {
			out.Output = parsed
		}
	}
	if len(s.Outcomes) == 0 {
		return nil
	}
	var output any
	raw, err := json.Marshal(out.Output)
	if err = cmp.Or(err, decode(raw, &output)); err != nil {
		return err
	}
	if i := slices.IndexFunc(s.Outcomes, func(r rule) bool { return r.holds(out.Outcome, text, output) }); i >= 0 {
		out.Outcome = s.Outcomes[i].Name
	}
	return nil
}

// decode keeps numbers as they are written.
func decode(raw []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return decoder.Decode(v)
}

func (r rule) holds(outcome, text string, output any) bool {
	value := at(output, r.At)
	var want any
	if r.Equals != nil && (decode(r.Equals, &want) != nil || !reflect.DeepEqual(value, want)) {
		return false
	}
	return outcome == cmp.Or(r.On, wrapper.OK) && strings.Contains(text, r.Contains) && (r.Empty == nil || *r.Empty == empty(value))
}

// at follows a JSON pointer, and gives nil for what is not there.
func at(value any, pointer string) any {
	for _, step := range strings.Split(pointer, "/")[1:] {
		switch container := value.(type) {
		case map[string]any:
			value = container[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(container) {
				return nil
			}
			value = container[i]
		default:
			return nil
		}
	}
	return value
}

func empty(value any) bool {
	switch value.(type) {
	case string, []any, map[string]any:
		return reflect.ValueOf(value).Len() == 0
	}
	return value == nil
}
