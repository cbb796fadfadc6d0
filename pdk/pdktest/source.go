package pdktest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/pdk/source"
)

// A Refusal is a JSON-RPC error that a source returned, such as for an unknown name.
type Refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return r.Message }

// request is Call for a source's export, whose output may be a Refusal.
func (p *Plugin) request(export string, in, out any) error {
	p.t.Helper()
	var output json.RawMessage
	if err := p.Call(export, in, &output); err != nil {
		return err
	}
	var refused struct {
		Error *Refusal `json:"error"`
	}
	if err := json.Unmarshal(output, &refused); err != nil {
		return fmt.Errorf("the output of %s, %.200q: %w", export, output, err)
	}
	if refused.Error != nil {
		return refused.Error
	}
	return json.Unmarshal(output, out)
}

func list[T any](p *Plugin, which source.List) (items []T) {
	p.t.Helper()
	var lists map[source.List]json.RawMessage
	err := p.request("wfmcp_source_list", map[string]any{"list": which}, &lists)
	if err == nil && lists[which] != nil {
		err = json.Unmarshal(lists[which], &items)
	}
	if err != nil {
		p.t.Fatalf("listing %s: %v", which, err)
	}
	return items
}

// Tools lists a source's tools. Like the other lists, it ends the test if it cannot.
func (p *Plugin) Tools() []source.Tool {
	p.t.Helper()
	return list[source.Tool](p, source.Tools)
}

// Resources lists a source's resources.
func (p *Plugin) Resources() []source.Resource {
	p.t.Helper()
	return list[source.Resource](p, source.Resources)
}

// Templates lists a source's resource templates.
func (p *Plugin) Templates() []source.Template {
	p.t.Helper()
	return list[source.Template](p, source.Templates)
}

// Prompts lists a source's prompts.
func (p *Plugin) Prompts() []source.Prompt {
	p.t.Helper()
	return list[source.Prompt](p, source.Prompts)
}

// A Result is what came of a tool's call.
type Result struct {
	Content    []source.Content `json:"content"`
	Structured json.RawMessage  `json:"structuredContent"`
	// Err is nil for a call that went well. Otherwise it is an *Error, a *Refusal,
	// or the text of a result that is marked as an error.
	Err error `json:"-"`

	t testing.TB
}

// CallTool calls a source's tool.
func (p *Plugin) CallTool(name string, arguments any) *Result {
	p.t.Helper()
	r := &Result{t: p.t}
	output := struct {
		*Result
		IsError bool `json:"isError"`
	}{Result: r}
	r.Err = p.request("wfmcp_source_call", map[string]any{"name": name, "arguments": asJSON(arguments)}, &output)
	if output.IsError {
		r.Err = &Error{Text: r.text()}
	}
	return r
}

func (r *Result) text() string {
	var texts []string
	for _, c := range r.Content {
		if c.Text != nil {
			texts = append(texts, *c.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// Text returns the result's text, and ends the test if the call failed.
func (r *Result) Text() string {
	r.t.Helper()
	if r.Err != nil {
		r.t.Fatalf("the tool failed: %v", r.Err)
	}
	return r.text()
}

// Decode decodes the structured result, or else the text, into v, and ends the
// test if it cannot.
func (r *Result) Decode(v any) {
	r.t.Helper()
	data := []byte(r.Text())
	if r.Structured != nil {
		data = r.Structured
	}
	if err := json.Unmarshal(data, v); err != nil {
		r.t.Fatalf("decoding %.200q: %v", data, err)
	}
}

// Fails checks that the call failed, and that its error has each phrase.
func (r *Result) Fails(phrases ...string) {
	r.t.Helper()
	if r.Err == nil {
		r.t.Fatalf("the tool did not fail: %.500s", r.text())
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Err.Error(), phrase) {
			r.t.Errorf("%q is missing from the error: %v", phrase, r.Err)
		}
	}
}

// Read returns the bytes of a source's resource.
func (p *Plugin) Read(uri string) (data []byte, err error) {
	p.t.Helper()
	var output struct {
		Contents []source.Contents `json:"contents"`
	}
	err = p.request("wfmcp_source_read", map[string]string{"uri": uri}, &output)
	for _, c := range output.Contents {
		if data = append(data, c.Blob...); c.Text != nil {
			data = append(data, *c.Text...)
		}
	}
	return data, err
}

// Prompt returns the messages of a source's prompt.
func (p *Plugin) Prompt(name string, arguments any) ([]source.Message, error) {
	p.t.Helper()
	var output struct {
		Messages []source.Message `json:"messages"`
	}
	err := p.request("wfmcp_source_prompt", map[string]any{"name": name, "arguments": asJSON(arguments)}, &output)
	return output.Messages, err
}
