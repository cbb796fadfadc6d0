//go:build !wasip1

package pdk

import (
	"embed"
	"io/fs"
)

//go:embed *.go */*.go internal/*/*.go
var files embed.FS

// Files returns the kit's own source, which `wfmcp plugin new` copies beside a
// new plugin. It is not for plugins: the copy, and a plugin's module, leave it out.
func Files() fs.FS { return files }
