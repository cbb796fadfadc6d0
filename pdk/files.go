//go:build !wasip1

package pdk

import (
	"embed"
	"io/fs"
)

//go:embed *.go */*.go
var files embed.FS

// Files returns the kit's own source, which `wfmcp plugin new` copies beside a
// new plugin. The copy, and a plugin's module, leave this function out.
func Files() fs.FS { return files }
