package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/wfmcp/wfmcp/pdk"
)

// maxName is the longest name of a tool or argument that strict clients take.
const maxName = 64

// An entry is an operation with its place in the document.
type entry struct {
	*openapi3.Operation
	name, method, path string
	shared             openapi3.Parameters // those of its path
}

func (e *entry) route() string { return e.method + " " + e.path }

// entries lists every operation that the host can send, with its tool's name.
// Names are given before any filter, so that no filter changes one.
func entries(doc *openapi3.T) (all []*entry) {
	uses := map[string]int{}
	paths := doc.Paths.Map()
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if paths[path] == nil {
			continue
		}
		operations := paths[path].Operations()
		for _, method := range []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
			if op := operations[method]; op != nil {
				name := cmp.Or(clean(op.OperationID), clean(strings.ToLower(method)+" "+path))
				all = append(all, &entry{op, name, method, path, paths[path].Parameters})
				uses[name]++
			}
		}
	}
	for _, e := range all {
		if uses[e.name] > 1 || len(e.name) > maxName {
			e.name = hashed(e.name, e.route())
		}
	}
	return all
}

// clean keeps the characters that every client takes in a name, and puts one _
// for each run of others.
func clean(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-", r)
	}), "_")
}

// hashed makes a name short and distinct, by what it stands for and not by order.
func hashed(name, identity string) string {
	suffix := "_" + digest([]byte(identity))[:8]
	return name[:min(len(name), maxName-len(suffix))] + suffix
}

// A filter says which operations are served. A pattern may end in *.
type filter struct {
	IncludeTags       []string `json:"include_tags"`
	IncludeOperations []string `json:"include_operations"`
	ExcludeTags       []string `json:"exclude_tags"`
	ExcludeOperations []string `json:"exclude_operations"`
}

func (f filter) apply(all []*entry) (kept []*entry) {
	used := map[string]bool{}
	match := func(patterns []string, names ...string) (found bool) {
		for _, pattern := range patterns {
			prefix, open := strings.CutSuffix(pattern, "*")
			if slices.ContainsFunc(names, func(name string) bool { return name == pattern || open && strings.HasPrefix(name, prefix) }) {
				found, used[pattern] = true, true
			}
		}
		return found
	}
	for _, e := range all {
		names := []string{e.name, e.OperationID, e.route()}
		byTag, byName := match(f.IncludeTags, e.Tags...), match(f.IncludeOperations, names...)
		notByTag, notByName := match(f.ExcludeTags, e.Tags...), match(f.ExcludeOperations, names...)
		if (byTag || byName || f.IncludeTags == nil && f.IncludeOperations == nil) && !notByTag && !notByName {
			kept = append(kept, e)
		}
	}
	for _, pattern := range slices.Concat(f.IncludeTags, f.IncludeOperations, f.ExcludeTags, f.ExcludeOperations) {
		if !used[pattern] {
			pdk.Warnf("the filter %q matches no operation; check its spelling", pattern)
		}
	}
	return kept
}
