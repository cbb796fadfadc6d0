// Command hello is a whole source plugin: one typed tool.
package main

import "github.com/wfmcp/wfmcp/pdk/source"

type args struct {
	Name string `json:"name" description:"Who to greet"`
}

func init() {
	source.Register("hello", func(s *source.Source) error {
		source.AddTool(s, "greet", "Greets someone.", func(in args) (string, error) {
			return "Hello, " + in.Name + "!", nil
		})
		return nil
	})
}

// main never runs: the host calls the exports.
func main() {}
