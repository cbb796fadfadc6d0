// Package source is the kit for source plugins, which serve tools, resources and
// prompts from inside the sandbox.
//
//	type args struct {
//		Name string `json:"name" description:"Who to greet"`
//	}
//
//	func init() {
//		source.Register("hello", func(s *source.Source) error {
//			source.AddTool(s, "greet", "Greets someone.", func(in args) (string, error) {
//				return "Hello, " + in.Name + "!", nil
//			})
//			return nil
//		})
//	}
//
//	func main() {}
package source

import (
	"encoding/json"
	"fmt"

	"github.com/wfmcp/wfmcp/pdk"
)

// sources belongs to the module, since the host calls its exports with no receiver.
var sources pdk.Registry[*Source]

// Register adds a source to the module, under the name in its plugin.json. Call it
// from an init function. Setup runs once in each instance, before its first call:
// it reads pdk.Config and adds what the source serves.
func Register(name string, setup func(*Source) error) {
	sources.Add(name, func() (*Source, error) {
		s := new(Source)
		return s, setup(s)
	})
}

// A Source is what one instance serves.
type Source struct {
	// Instructions tell a model how to use the source.
	Instructions string
	// ListTools and CallTool serve further tools, which are known only at run
	// time. ListTools may compute for longer than a call, and since the host stores
	// its result, CallTool may run in an instance where it never did. CallTool checks
	// its own arguments, and returns ErrUnknown for a name that it does not have.
	ListTools func() ([]Tool, error)
	CallTool  func(Call) (*Result, error)
	// ListResources lists further resources, which a template serves.
	ListResources func() ([]Resource, error)

	tools     []*Tool
	resources []*Resource
	templates []*Template
	prompts   []*Prompt
}

// ErrUnknown, returned or wrapped by a handler, says that there is no such tool,
// resource or prompt.
const ErrUnknown = unknown("unknown name")

type unknown string

func (u unknown) Error() string { return string(u) }

// The JSON-RPC codes of a refusal.
const (
	codeInvalidParams = -32602
	codeNoResource    = -32002
)

// refusal is the output that becomes a JSON-RPC error.
func refusal(code int, format string, args ...any) any {
	return map[string]any{"error": map[string]any{"code": code, "message": fmt.Sprintf(format, args...)}}
}

type listing struct {
	Instructions string      `json:"instructions,omitempty"`
	Tools        []*Tool     `json:"tools,omitempty"`
	Resources    []*Resource `json:"resources,omitempty"`
	Templates    []*Template `json:"resourceTemplates,omitempty"`
	Prompts      []*Prompt   `json:"prompts,omitempty"`
}

func (s *Source) list(json.RawMessage) (_ any, err error) {
	l := listing{Instructions: s.Instructions, Templates: s.templates, Prompts: s.prompts}
	if l.Tools, err = gather(s.tools, s.ListTools); err != nil {
		return nil, err
	}
	for _, t := range l.Tools {
		if err := t.describe(); err != nil {
			return nil, err
		}
	}
	l.Resources, err = gather(s.resources, s.ListResources)
	return l, err
}

func gather[T any](fixed []*T, list func() ([]T, error)) ([]*T, error) {
	if list == nil {
		return fixed, nil
	}
	more, err := list()
	all := append([]*T(nil), fixed...)
	for i := range more {
		all = append(all, &more[i])
	}
	return all, err
}

// Progress tells the caller of the running tool how far it is, if the caller
// asked. Done rises with each report, and total is 0 where it is unknown.
func Progress(done, total float64, message string) {
	// A report that goes nowhere is no reason to fail the work.
	_, _ = pdk.CallHost(hostProgress, struct {
		Progress float64 `json:"progress"`
		Total    float64 `json:"total,omitempty"`
		Message  string  `json:"message,omitempty"`
	}{done, total, message}, nil, nil)
}
