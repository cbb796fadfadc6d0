package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/wfmcp/wfmcp/pdk/source"
)

func readTestdata(name string) ([]byte, error) {
	return os.ReadFile(filepath.Join("testdata", filepath.Base(name)))
}

func planText(data []byte, f filter) ([]source.Tool, []*operation, error) {
	doc, _, err := parse(data, &url.URL{Path: "document"}, readTestdata)
	if err != nil {
		return nil, nil, err
	}
	return plan(doc, f)
}

// planFile returns a test document's tools and operations by name.
func planFile(t testing.TB, name string) (map[string]source.Tool, map[string]*operation) {
	data, _ := readTestdata(name)
	list, planned, err := planText(data, filter{})
	if err != nil {
		t.Fatal(err)
	}
	tools, operations := map[string]source.Tool{}, map[string]*operation{}
	for i, tool := range list {
		tools[tool.Name], operations[tool.Name] = tool, planned[i]
	}
	return tools, operations
}

func compile(t *testing.T, schema []byte) *jsonschema.Schema {
	t.Helper()
	value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("tool:input", value); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("tool:input")
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func TestInputSchemas(t *testing.T) {
	tools, _ := planFile(t, "shelf.yaml")
	modern, _ := planFile(t, "modern.json")
	tools["mark"] = modern["mark"]
	for _, tool := range tools {
		compile(t, tool.InputSchema)
	}
	for name, want := range map[string]string{
		"listBooks": `"properties": {
			"tag": {"type": "array", "items": {"type": "string"}, "description": "Any of these."},
			"page_size": {"type": "integer", "exclusiveMinimum": 0, "examples": [5]},
			"where": {"type": "object"}, "X-Trace": {"type": "string"}, "theme": {"type": "string"}}`,
		"books_add": `"required": ["body"], "properties": {"body": {"$ref": "#/$defs/Book"}},
			"$defs": {"Book": {"type": "object", "required": ["title"], "properties": {
				"title": {"type": "string"},
				"binding": {"type": ["string", "null"], "enum": ["hard", "soft", null]},
				"sequel": {"anyOf": [{"allOf": [{"$ref": "#/$defs/Book"}]}, {"type": "null"}]}}}}`,
		"delete_books_id": `"required": ["id"], "properties": {"id": {"type": "string"}, "query_id": {"type": "integer"}}`,
		"mark": `"properties": {"body": {"type": "object", "additionalProperties": false, "properties": {
			"name": {"type": ["string", "null"]},
			"at": {"description": "Where", "type": "array", "prefixItems": [{"const": 1}, {"exclusiveMinimum": 0}], "items": {"not": {}}}}}}`,
	} {
		if !reflect.DeepEqual(decode(tools[name].InputSchema), decode([]byte(`{"type":"object","additionalProperties":false,`+want+`}`))) {
			t.Errorf("%s takes %s", name, tools[name].InputSchema)
		}
	}
}

func TestDescriptionsAndAnnotations(t *testing.T) {
	tools, _ := planFile(t, "shelf.yaml")
	for name, want := range map[string]string{
		"listBooks":       `List books  GET /books {"readOnlyHint":true,"idempotentHint":true,"destructiveHint":false}`,
		"delete_books_id": `Deprecated.  DELETE /books/{id} {"idempotentHint":true,"destructiveHint":true}`,
		"lend":            `POST /loans {}`,
	} {
		hints, _ := json.Marshal(tools[name].Annotations)
		if got := strings.ReplaceAll(tools[name].Description, "\n", " ") + " " + string(hints); got != want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestFiltersAndNames(t *testing.T) {
	shelf, _ := readTestdata("shelf.yaml")
	twins := []byte(`{openapi: 3.0.0, paths: {/a: {get: {operationId: x y}}, /b: {get: {operationId: x/y}}}}`)
	for _, row := range []struct {
		document []byte
		filter   filter
		want     string
	}{
		{shelf, filter{IncludeTags: []string{"books"}, ExcludeTags: []string{"admin"}}, "listBooks books_add"},
		{shelf, filter{IncludeTags: []string{"admin"}, IncludeOperations: []string{"books/add"}}, "books_add delete_books_id"},
		{shelf, filter{ExcludeOperations: []string{"POST *", "setCover"}}, "listBooks delete_books_id"},
		{shelf, filter{IncludeTags: []string{}}, "nothing to serve: the OpenAPI document has 6 operations"},
		{twins, filter{}, hashed("x_y", "GET /a") + " " + hashed("x_y", "GET /b")},
		{twins, filter{ExcludeOperations: []string{"GET /a"}}, hashed("x_y", "GET /b")},
		{[]byte(`{swagger: "2.0"}`), filter{}, `"document" is a Swagger 2.0 document`},
		{[]byte(`{}`), filter{}, `"document" is no OpenAPI 3 document`},
		{[]byte(`<html>`), filter{}, `cannot load the OpenAPI document "document"`},
	} {
		tools, _, err := planText(row.document, row.filter)
		var names []string
		for _, tool := range tools {
			names = append(names, tool.Name)
		}
		if got := strings.Join(names, " "); got != row.want && (err == nil || !strings.HasPrefix(err.Error(), row.want)) {
			t.Errorf("%+v gave %q, %v; want %q", row.filter, got, err, row.want)
		}
	}
}

func TestSharedSchemasDoNotMultiply(t *testing.T) {
	text := `openapi: 3.0.0
paths: {/a: {post: {requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/S20"}}}}}}}
components:
  schemas:
    S0: {type: string}
`
	for i := range 20 {
		text += fmt.Sprintf("    S%d: {properties: {l: {$ref: '#/components/schemas/S%d'}, r: {$ref: '#/components/schemas/S%[2]d'}}}\n", i+1, i)
	}
	tools, _, err := planText([]byte(text), filter{})
	if err != nil || len(tools[0].InputSchema) > 20<<10 {
		t.Fatalf("%.200v, %v", tools, err)
	}
	for leaf, valid := range map[string]bool{`"text"`: true, "1": false} {
		value := decode([]byte(`{"body":` + strings.Repeat(`{"l":{"r":`, 10) + leaf + strings.Repeat("}", 21)))
		if err := compile(t, tools[0].InputSchema).Validate(value); (err == nil) != valid {
			t.Errorf("the leaf %s gave %v", leaf, err)
		}
	}
}

func FuzzPlan(f *testing.F) {
	for _, name := range []string{"shelf.yaml", "modern.json"} {
		data, _ := readTestdata(name)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tools, _, _ := planText(data, filter{})
		seen := map[string]bool{}
		for _, tool := range tools {
			if seen[tool.Name] || len(tool.Name) > maxName || clean(tool.Name) != tool.Name || !json.Valid(tool.InputSchema) {
				t.Errorf("a tool is named %q and takes %s", tool.Name, tool.InputSchema)
			}
			seen[tool.Name] = true
		}
	})
}
