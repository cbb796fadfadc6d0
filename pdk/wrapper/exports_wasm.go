//go:build wasip1

package wrapper

import "github.com/wfmcp/wfmcp/pdk"

func serve[In any](method func(*Wrapper, In) (any, error)) int32 {
	return pdk.Serve(func(in In) (any, error) {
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
