package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/wfmcp/wfmcp/pdk/source"
)

const (
	// maxListing stays under what the host takes as one value.
	maxListing   = 15 << 20
	bodyArgument = "body"
)

// plan makes a tool of each operation that passes the filter, and beside it what
// a call needs.
func plan(doc *openapi3.T, f filter) (tools []source.Tool, operations []*operation, err error) {
	all := entries(doc)
	reserved, size := reservedHeaders(doc), 0
	for _, e := range f.apply(all) {
		b := builder{op: &operation{Method: e.method, Path: e.path, Accept: accept(e.Responses)}, properties: object{}}
		b.addBody(e.RequestBody)
		b.addParameters(e, reserved)
		tool := describe(e)
		if tool.InputSchema, err = b.inputSchema(); err != nil {
			return nil, nil, fmt.Errorf("%.200s: %w", e.route(), err)
		}
		if size += len(tool.InputSchema) + len(tool.Description); size > maxListing {
			return nil, nil, fmt.Errorf("the tools' schemas come to more than %d MiB; choose fewer with include_tags or include_operations", maxListing>>20)
		}
		tools, operations = append(tools, tool), append(operations, b.op)
	}
	if tools == nil {
		return nil, nil, fmt.Errorf("nothing to serve: the OpenAPI document has %d operations, and none passes the include and exclude settings", len(all))
	}
	return tools, operations, nil
}

func describe(e *entry) source.Tool {
	var paragraphs []string
	if e.Deprecated {
		paragraphs = append(paragraphs, "Deprecated.")
	}
	for _, text := range []string{e.Summary, e.Description, e.route()} {
		if text = strings.TrimSpace(text); text != "" && !slices.Contains(paragraphs, text) {
			paragraphs = append(paragraphs, text)
		}
	}
	tool := source.Tool{Name: e.name, Title: strings.TrimSpace(e.Summary), Description: strings.Join(paragraphs, "\n\n")}
	// A POST may do anything, so it keeps MCP's cautious defaults.
	switch e.method {
	case "GET", "HEAD", "OPTIONS":
		tool.Annotations = source.Annotations{ReadOnly: true, Idempotent: true, Destructive: new(false)}
	case "PUT", "DELETE":
		tool.Annotations = source.Annotations{Idempotent: true, Destructive: new(true)}
	case "PATCH":
		tool.Annotations = source.Annotations{Destructive: new(true)}
	}
	return tool
}

// reservedHeaders are not the caller's to give: they frame the request, or carry
// the credentials that the host attaches. Names are in lower case.
func reservedHeaders(doc *openapi3.T) []string {
	names := []string{"accept", "content-type", "authorization", "content-length", "host"}
	if doc.Components != nil {
		for _, scheme := range doc.Components.SecuritySchemes {
			if scheme != nil && scheme.Value != nil && scheme.Value.In == "header" {
				names = append(names, strings.ToLower(scheme.Value.Name))
			}
		}
	}
	return names
}

// accept asks for JSON where a success offers it, and else for what is offered.
func accept(responses *openapi3.Responses) string {
	var offered []string
	for status, response := range responses.Map() {
		if strings.HasPrefix(status, "2") && response != nil && response.Value != nil {
			offered = slices.AppendSeq(offered, maps.Keys(response.Value.Content))
		}
	}
	slices.Sort(offered)
	if i := slices.IndexFunc(offered, isJSON); i >= 0 {
		return offered[i]
	}
	return strings.Join(slices.Compact(offered), ", ")
}

// A builder makes one tool's input schema and operation, which must agree.
type builder struct {
	converter
	op         *operation
	properties object
	required   []string
}

func (b *builder) add(argument string, schema any, description string, required bool) {
	b.properties[argument] = described{schema, strings.TrimSpace(description)}
	if required {
		b.required = append(b.required, argument)
	}
}

// A described is an argument's schema, whose description is added last, since
// the schema may be shared and may yet move to $defs.
type described struct {
	schema      any
	description string
}

func (b *builder) inputSchema() (json.RawMessage, error) {
	for name, value := range b.properties {
		d := value.(described)
		own, ok := d.schema.(object)
		if b.properties[name] = d.schema; ok && d.description != "" {
			own = maps.Clone(own)
			own["description"], b.properties[name] = d.description, own
		}
	}
	schema := object{"type": "object", "properties": b.properties, "additionalProperties": false}
	if b.required != nil {
		schema["required"] = b.required
	}
	if b.defs != nil {
		schema["$defs"] = b.defs
	}
	return json.Marshal(schema)
}

func (b *builder) addParameters(e *entry, reserved []string) {
	seen := map[[2]string]bool{}
	// An operation's own parameters override those of its path. Those in the URL's
	// path go first, and so keep their names.
	parameters := slices.DeleteFunc(slices.Concat(e.Parameters, e.shared), func(ref *openapi3.ParameterRef) bool { return ref == nil || ref.Value == nil })
	order := []string{"path", "query", "header", "cookie"}
	slices.SortStableFunc(parameters, func(a, b *openapi3.ParameterRef) int {
		return slices.Index(order, a.Value.In) - slices.Index(order, b.Value.In)
	})
	for _, ref := range parameters {
		p := ref.Value
		if key := [2]string{p.In, p.Name}; !seen[key] && (p.In != "header" || !slices.Contains(reserved, strings.ToLower(p.Name))) {
			seen[key] = true
			b.addParameter(p)
		}
	}
	for _, rest := range strings.Split(e.path, "{")[1:] { // documents forget some
		if name, _, closed := strings.Cut(rest, "}"); closed && !seen[[2]string{"path", name}] {
			seen[[2]string{"path", name}] = true
			b.addParameter(openapi3.NewPathParameter(name).WithSchema(openapi3.NewStringSchema()))
		}
	}
}

func (b *builder) addParameter(p *openapi3.Parameter) {
	method, err := p.SerializationMethod()
	if err != nil { // it is in no place that a request has
		return
	}
	argument := clean(p.Name)
	if argument == "" || b.properties[argument] != nil {
		argument = p.In + "_" + argument
	}
	if len(argument) > maxName || b.properties[argument] != nil {
		argument = hashed(argument, p.In+" "+p.Name)
	}
	planned := parameter{
		Argument: argument, Name: p.Name, In: p.In, Required: p.Required || p.In == "path",
		style: style{Style: method.Style, Explode: method.Explode, Reserved: p.AllowReserved && p.In == "query"},
	}
	schema := p.Schema
	if mediaType, media := choose(p.Content); media != nil {
		schema, planned.JSON = media.Schema, isJSON(mediaType)
	}
	b.op.Parameters = append(b.op.Parameters, planned)
	b.add(argument, b.convert(schema), p.Description, planned.Required)
}

// choose returns the media type that carries a JSON value best.
func choose(content openapi3.Content) (string, *openapi3.MediaType) {
	if len(content) == 0 {
		return "", nil
	}
	rank := func(mediaType string) int {
		return slices.Index([]bool{
			essence(mediaType) == "application/json", isJSON(mediaType), essence(mediaType) == formType, essence(mediaType) == multipartType, true,
		}, true)
	}
	best := slices.MinFunc(slices.Collect(maps.Keys(content)), func(a, b string) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a, b)) })
	return best, cmp.Or(content[best], new(openapi3.MediaType))
}

func (b *builder) addBody(ref *openapi3.RequestBodyRef) {
	if ref == nil || ref.Value == nil || len(ref.Value.Content) == 0 {
		return
	}
	mediaType, media := choose(ref.Value.Content)
	planned := &body{MediaType: mediaType, Required: ref.Value.Required}
	structured := media.Schema != nil && media.Schema.Value != nil && !media.Schema.Value.Type.Includes("string")
	var schema any
	switch kind := essence(mediaType); {
	case isJSON(kind):
		schema = b.convert(media.Schema)
	case kind == "*/*" && structured:
		planned.MediaType, schema = "application/json", b.convert(media.Schema)
	case kind == formType, kind == multipartType:
		b.files = kind == multipartType
		planned.Fields, schema = fields(media), b.convert(media.Schema)
		b.files = false
	case strings.HasPrefix(kind, "text/"), strings.HasSuffix(kind, "xml"), strings.HasSuffix(kind, "yaml"):
		schema = object{"type": "string", "contentMediaType": kind}
	default:
		schema = fileSchema()
	}
	b.op.Body = planned
	b.add(bodyArgument, schema, ref.Value.Description, planned.Required)
}

// fields notes the members of a form that are not written the default way.
func fields(media *openapi3.MediaType) map[string]field {
	all := map[string]field{}
	for name, encoding := range media.Encoding {
		if encoding == nil {
			continue
		}
		first, _, _ := strings.Cut(encoding.ContentType, ",")
		f := field{MediaType: strings.TrimSpace(first)}
		if encoding.Style != "" || encoding.Explode != nil || encoding.AllowReserved {
			method := encoding.SerializationMethod()
			f.style = style{Style: method.Style, Explode: method.Explode, Reserved: encoding.AllowReserved}
		}
		all[name] = f
	}
	seen := map[*openapi3.Schema]bool{}
	var findFiles func(ref *openapi3.SchemaRef)
	findFiles = func(ref *openapi3.SchemaRef) {
		if ref == nil || ref.Value == nil || seen[ref.Value] {
			return
		}
		seen[ref.Value] = true
		for name, property := range ref.Value.Properties {
			if holdsFiles(property, 0) {
				f := all[name]
				f.File = true
				all[name] = f
			}
		}
		for _, branch := range slices.Concat(ref.Value.AllOf, ref.Value.AnyOf, ref.Value.OneOf) {
			findFiles(branch)
		}
	}
	findFiles(media.Schema)
	return all
}

// holdsFiles reports whether a member is a file, or a list or choice of them.
func holdsFiles(ref *openapi3.SchemaRef, depth int) bool {
	const deepest = 3
	if ref == nil || ref.Value == nil || depth > deepest {
		return false
	}
	s := ref.Value
	return isFile(s) || slices.ContainsFunc(slices.Concat(s.AllOf, s.AnyOf, s.OneOf, openapi3.SchemaRefs{s.Items}),
		func(inner *openapi3.SchemaRef) bool { return holdsFiles(inner, depth+1) })
}
