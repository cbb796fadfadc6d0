// Package schemas holds the JSON Schemas of wfmcp's files and messages.
package schemas

import "embed"

// Files has each schema under its file name, such as config.schema.json.
//
//go:embed *.schema.json
var Files embed.FS
