//go:build wasip1

package wrapper

import (
	"encoding/json"

	"github.com/wfmcp/wfmcp/pdk/internal/abi"
)

// contentSchema describes the output of a tool that gives no structured content.
const contentSchema = `{"type":"object","properties":{"text":{"type":"string"},"content":{"type":"array"}}}`

func present(raw json.RawMessage) bool { return len(raw) > 0 && string(raw) != "null" }

func (w *Wrapper) describe(in struct{ Tools []Tool }) (any, error) {
	specs := make([]Spec, len(in.Tools))
	for i, tool := range in.Tools {
		specs[i] = Spec{
			Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema, OutputSchema: tool.OutputSchema,
			Outcomes: []string{OK, Error}, Repeatable: tool.Annotations["readOnlyHint"] == true || tool.Annotations["idempotentHint"] == true,
		}
		if !present(tool.OutputSchema) || tool.OutputSchema[0] != '{' {
			specs[i].OutputSchema = json.RawMessage(contentSchema)
		}
		if w.Describe != nil {
			if err := w.Describe(tool, &specs[i]); err != nil {
				return nil, err
			}
		}
	}
	return map[string]any{"specs": specs}, nil
}

type inputCall struct {
	Tool  string
	Input map[string]json.RawMessage
}

func (w *Wrapper) input(in inputCall) (_ any, err error) {
	if in.Input == nil {
		in.Input = map[string]json.RawMessage{}
	}
	if w.Input != nil {
		err = w.Input(in.Tool, in.Input)
	}
	return map[string]any{"arguments": in.Input}, err
}

type outputCall struct {
	Tool   string
	Result ToolResult
}

func (w *Wrapper) output(in outputCall) (_ any, err error) {
	out := Result{Outcome: OK, Output: in.Result.Structured}
	if in.Result.IsError {
		out.Outcome = Error
	}
	if !present(in.Result.Structured) {
		out.Output = map[string]any{"text": in.Result.Text(), "content": append([]json.RawMessage{}, in.Result.Content...)}
	}
	if w.Output != nil {
		err = w.Output(in.Tool, in.Result, &out)
	}
	return out, err
}

func serve[In any](method func(*Wrapper, In) (any, error)) int32 {
	return abi.Serve(func(in In) (any, error) {
		w, err := wrappers.Current()
		if err != nil {
			return nil, err
		}
		return method(w, in)
	})
}

//go:wasmexport wfmcp_wrapper_describe
func exportDescribe() int32 { return serve((*Wrapper).describe) }

//go:wasmexport wfmcp_wrapper_input
func exportInput() int32 { return serve((*Wrapper).input) }

//go:wasmexport wfmcp_wrapper_output
func exportOutput() int32 { return serve((*Wrapper).output) }
