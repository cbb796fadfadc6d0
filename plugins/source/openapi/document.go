package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/wfmcp/wfmcp/pdk"
)

// maxParts bounds the files of one document.
const maxParts = 5000

// A document says where an OpenAPI document is.
type document struct {
	URL    string `json:"url"`
	Folder string `json:"folder"`
	File   string `json:"file"`
}

// location is what relative references start from. It has no userinfo or query,
// since locations are stored and printed.
func (d document) location() *url.URL {
	u, err := url.Parse(d.URL)
	if d.URL == "" || err != nil {
		return &url.URL{Path: d.File}
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
}

// read returns the part at a location, or for "" the document itself.
func (d document) read(location string) (data []byte, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot read the OpenAPI document %.300q: %w", cmp.Or(location, d.location().String()), err)
		}
	}()
	u, err := url.Parse(cmp.Or(location, d.URL))
	switch {
	case err != nil:
		return nil, errors.New("its address is malformed")
	case d.File != "" && u.Host == "":
		return pdk.ReadFile(d.Folder + "/" + path.Clean(cmp.Or(u.Path, d.File)))
	}
	address := u.String()
	if u.Host == "" && !strings.HasPrefix(u.Path, "/") {
		address = "~/" + address // below the connection's URL, as operations are
	}
	response, err := pdk.Get(address)
	if err != nil {
		return nil, err
	}
	return response.Body, response.Err()
}

// parse resolves a document's references, and returns the digests of the other
// files that it needed, by location.
func parse(data []byte, at *url.URL, read func(location string) ([]byte, error)) (*openapi3.T, map[string]string, error) {
	files, digests := map[string][]byte{at.String(): data}, map[string]string{}
	loader := openapi3.NewLoader()
	// The host holds each read to the plugin's grants.
	loader.ReadFromURIFunc = func(_ *openapi3.Loader, u *url.URL) ([]byte, error) {
		location, _, _ := strings.Cut(u.String(), "#")
		if part, ok := files[location]; ok {
			return part, nil
		}
		if len(files) >= maxParts {
			return nil, fmt.Errorf("it has more than %d files", maxParts)
		}
		part, err := read(location)
		if err == nil {
			files[location], digests[location] = part, digest(part)
		}
		return part, err
	}
	doc, err := load(loader, data, at)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("cannot load the OpenAPI document %q: %.1000s", at, err.Error())
	case doc.Extensions["swagger"] != nil:
		return nil, nil, fmt.Errorf("%q is a Swagger 2.0 document; convert it to OpenAPI 3", at)
	case !strings.HasPrefix(doc.OpenAPI, "3."):
		return nil, nil, fmt.Errorf(`%q is no OpenAPI 3 document: its "openapi" field is %.20q`, at, doc.OpenAPI)
	}
	return doc, digests, nil
}

// load decodes JSON a path or schema at a time. Given it whole, the library holds
// a generic copy at each level, and needs several times the memory.
func load(loader *openapi3.Loader, data []byte, at *url.URL) (*openapi3.T, error) {
	var top map[string]json.RawMessage
	if json.Unmarshal(data, &top) != nil {
		return loader.LoadFromDataWithPath(data, at) // as YAML
	}
	var paths, components map[string]json.RawMessage
	var schemas openapi3.Schemas
	if err := cmp.Or(take(top, "paths", &paths), take(top, "components", &components), take(components, "schemas", &schemas)); err != nil {
		return nil, err
	}
	doc, rest := new(openapi3.T), new(openapi3.Components)
	if err := cmp.Or(doc.UnmarshalJSON([]byte(jsonText(top))), rest.UnmarshalJSON([]byte(jsonText(components)))); err != nil {
		return nil, err
	}
	doc.Paths, doc.Components, rest.Schemas = openapi3.NewPaths(), rest, schemas
	for name := range paths {
		if strings.HasPrefix(name, "x-") {
			continue
		}
		item := new(openapi3.PathItem)
		if err := take(paths, name, item); err != nil {
			return nil, err
		}
		doc.Paths.Set(name, item)
	}
	return doc, loader.ResolveRefsIn(doc, at)
}

// take moves an object's member, if it is there, into v.
func take(members map[string]json.RawMessage, name string, v any) error {
	raw, found := members[name]
	if !found {
		return nil
	}
	delete(members, name)
	if err := json.Unmarshal(raw, v); err != nil {
		return fmt.Errorf("%.200q: %w", name, err)
	}
	return nil
}
