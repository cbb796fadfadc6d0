package main

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

const (
	// maxRepeated is the largest schema, in subschemas, that is written out at each
	// use. A larger one moves to $defs, or sharing could grow it exponentially.
	maxRepeated = 32
	// Past these, a tool's further subschemas take any value.
	maxSchemas = 2000
	maxDepth   = 24
)

type object = map[string]any

// A converter turns one tool's OpenAPI schemas into JSON Schema 2020-12.
type converter struct {
	files bool // binary strings are uploads
	seen  map[*openapi3.Schema]*converted
	defs  object
	size  int // of what has been written out, in subschemas
	depth int
}

// A converted is a schema's one map, which all of its uses share.
type converted struct {
	schema object
	size   int
	done   bool
	name   string // in $defs, if it has to be there
}

func (c *converter) convert(ref *openapi3.SchemaRef) any {
	if ref == nil || ref.Value == nil {
		return object{}
	}
	s := ref.Value
	switch known := c.seen[s]; {
	case s.Always != nil && *s.Always:
		return object{}
	case s.Always != nil:
		return object{"not": object{}}
	case c.files && isFile(s):
		upload := fileSchema()
		if s.Description != "" {
			upload["description"] = s.Description
		}
		return upload
	case known != nil:
		if known.name == "" && (!known.done || known.size > maxRepeated) {
			c.name(known, ref.Ref)
		}
		c.size += known.size
		return known.schema
	case len(c.seen) >= maxSchemas || c.depth >= maxDepth:
		return object{"description": s.Description}
	}
	if c.seen == nil {
		c.seen = map[*openapi3.Schema]*converted{}
	}
	own, before := &converted{schema: object{}}, c.size
	c.seen[s] = own
	c.size++
	c.depth++
	c.fill(own.schema, s)
	c.depth--
	own.size, own.done = c.size-before, true
	if own.name != "" {
		c.move(own)
	}
	return own.schema
}

// name reserves a place in $defs. A schema that is part of a cycle moves there
// only when it is complete.
func (c *converter) name(known *converted, reference string) {
	if c.defs == nil {
		c.defs = object{}
	}
	base := cmp.Or(clean(path.Base(reference)), "Schema")
	known.name = base
	for n := 2; c.defs[known.name] != nil; n++ {
		known.name = base + strconv.Itoa(n)
	}
	c.defs[known.name] = true
	if known.done {
		c.move(known)
	}
}

// move turns every use of a schema into a reference at once.
func (c *converter) move(known *converted) {
	c.defs[known.name] = maps.Clone(known.schema)
	clear(known.schema)
	known.schema["$ref"], known.size = "#/$defs/"+known.name, 1
}

func (c *converter) fill(out object, s *openapi3.Schema) {
	all, _ := s.MarshalYAML() // it only gathers the fields that are set
	keywords, _ := all.(object)
	for _, keyword := range slices.Sorted(maps.Keys(keywords)) { // so that $defs gets the same names each time
		switch keyword {
		case "nullable", "discriminator", "xml", "externalDocs", "allowEmptyValue", "writeOnly", "example":
			continue
		}
		// Identifiers and local definitions mean nothing once references are resolved.
		if _, extension := s.Extensions[keyword]; !extension && !strings.HasPrefix(keyword, "$") {
			out[keyword] = c.keyword(keyword, keywords[keyword])
		}
	}
	if s.Example != nil && s.Examples == nil {
		out["examples"] = []any{s.Example}
	}
	exclusive(out, "exclusiveMinimum", "minimum", s.ExclusiveMin)
	exclusive(out, "exclusiveMaximum", "maximum", s.ExclusiveMax)
	if required := slices.DeleteFunc(slices.Clone(s.Required), func(name string) bool { return readOnly(s.Properties[name]) }); len(required) > 0 {
		out["required"] = required
	} else {
		delete(out, "required")
	}
	if s.Nullable {
		allowNull(out, s)
	}
}

func (c *converter) keyword(keyword string, value any) any {
	switch value := value.(type) {
	case *openapi3.SchemaRef:
		return c.convert(value)
	case openapi3.SchemaRefs:
		list := make([]any, len(value))
		for i, ref := range value {
			list[i] = c.convert(ref)
		}
		return list
	case openapi3.Schemas:
		members := object{}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if keyword != "properties" || !readOnly(value[name]) {
				members[name] = c.convert(value[name])
			}
		}
		return members
	case *openapi3.BoolSchema:
		if value.Schema != nil {
			return c.convert(value.Schema)
		}
		return value.Has
	}
	return value
}

// readOnly properties are the server's to set, and have no place in a request.
func readOnly(ref *openapi3.SchemaRef) bool {
	return ref != nil && ref.Value != nil && ref.Value.ReadOnly
}

// exclusive turns 3.0's flag beside a bound into a bound of its own.
func exclusive(out object, keyword, inclusive string, bound openapi3.ExclusiveBound) {
	if bound.Bool == nil {
		return
	}
	delete(out, keyword)
	if limit, ok := out[inclusive]; ok && *bound.Bool {
		out[keyword] = limit
		delete(out, inclusive)
	}
}

// allowNull spells out 3.0's nullable.
func allowNull(out object, s *openapi3.Schema) {
	if len(s.AllOf)+len(s.AnyOf)+len(s.OneOf) > 0 { // a branch would still refuse null
		inner := maps.Clone(out)
		maps.DeleteFunc(out, func(keyword string, _ any) bool { return keyword != "description" })
		delete(inner, "description")
		out["anyOf"] = []any{inner, object{"type": "null"}}
		return
	}
	if !s.Type.IsEmpty() && !s.Type.Includes("null") {
		out["type"] = append(slices.Clone(s.Type.Slice()), "null")
	}
	if len(s.Enum) > 0 && !slices.Contains(s.Enum, nil) {
		out["enum"] = append(slices.Clone(s.Enum), nil)
	}
}

func isFile(s *openapi3.Schema) bool {
	return s.Format == "binary" || s.ContentMediaType != "" && s.ContentEncoding == "" && !isJSON(s.ContentMediaType)
}

// fileSchema describes a file, which JSON cannot carry as it is.
func fileSchema() object {
	text := func(description string) object { return object{"type": "string", "description": description} }
	return object{"type": "object", "additionalProperties": false, "properties": object{
		"text":       text("The file's content, if it is text."),
		"base64":     text("The file's content in base64, in place of text."),
		"filename":   text("The file's name."),
		"media_type": text("Such as image/png."),
	}}
}
