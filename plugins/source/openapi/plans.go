package main

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/source"
)

const (
	// planFormat rises with any change to what a document's plan holds.
	planFormat = 1
	// maxPlans lets brokers with different configs share a connection's state.
	maxPlans = 4
)

// plans keeps what remains of a document once it is parsed, under these keys:
//
//	heads        the plan for each of the latest settings; written last
//	ID/tools     the listing
//	ID/op/NAME   one operation
//	ID/parts     the digests of the other files that the plan was made from
type plans struct {
	document document
	filter   filter
	settings string // the digest of both
}

type head struct {
	Settings string `json:"settings"`
	ID       string `json:"id"`
}

func newPlans(d document, f filter) *plans {
	return &plans{document: d, filter: f, settings: digestOfJSON(planFormat, d, f)}
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

func digestOfJSON(values ...any) string {
	data, _ := json.Marshal(values) // plain data
	return digest(data)
}

// current returns the id of the stored plan for these settings, or "", and the
// heads of the others.
func (p *plans) current() (id string, others []head, err error) {
	_, err = pdk.KeyValue.Load("heads", &others)
	if i := slices.IndexFunc(others, func(h head) bool { return h.Settings == p.settings }); i >= 0 {
		id = others[i].ID
		others = slices.Delete(others, i, i+1)
	}
	return id, others, err
}

// tools returns the listing, and parses the document only if it has changed.
func (p *plans) tools() ([]source.Tool, error) {
	id, _, err := p.current()
	if err != nil {
		return nil, err
	}
	data, err := p.document.read("")
	offline := id != "" && errors.Is(err, pdk.ErrUnreachable)
	if offline {
		pdk.Warnf("serving the stored plan: %v", err)
	}
	if offline || id != "" && err == nil && p.unchanged(id, data) {
		var tools []source.Tool
		if found, err := pdk.KeyValue.Load(id+"/tools", &tools); found || err != nil {
			return tools, err
		}
	}
	if err != nil {
		return nil, err
	}
	return p.replace(data)
}

// unchanged reports whether the plan with this id was made from today's files.
func (p *plans) unchanged(id string, data []byte) bool {
	var parts map[string]string
	if found, err := pdk.KeyValue.Load(id+"/parts", &parts); !found || err != nil || p.id(data, parts) != id {
		return false
	}
	for location, want := range parts {
		if part, err := p.document.read(location); err != nil || digest(part) != want {
			return false
		}
	}
	return true
}

func (p *plans) id(data []byte, parts map[string]string) string {
	return digestOfJSON(p.settings, digest(data), parts)
}

// replace parses a document, and stores its plan in the place of the old one.
func (p *plans) replace(data []byte) ([]source.Tool, error) {
	doc, parts, err := parse(data, p.document.location(), p.document.read)
	if err != nil {
		return nil, err
	}
	tools, operations, err := plan(doc, p.filter)
	if err != nil {
		return nil, err
	}
	if err := p.store(p.id(data, parts), parts, tools, operations); err != nil {
		return nil, fmt.Errorf("cannot store the plan of the OpenAPI document: %w", err)
	}
	pdk.Infof("parsed the OpenAPI document: %d operations", len(tools))
	return tools, nil
}

func (p *plans) store(id string, parts map[string]string, tools []source.Tool, operations []*operation) error {
	// The listing goes first, since discard finds the rest by it.
	err := errors.Join(pdk.KeyValue.Save(id+"/tools", tools), pdk.KeyValue.Save(id+"/parts", parts))
	for i := 0; i < len(tools) && err == nil; i++ {
		err = pdk.KeyValue.Save(id+"/op/"+tools[i].Name, operations[i])
	}
	if err != nil {
		discard(id)
		return err
	}
	old, others, err := p.current()
	if err != nil {
		return err
	}
	heads := append([]head{{p.settings, id}}, others...)
	kept := min(len(heads), maxPlans)
	if err := pdk.KeyValue.Save("heads", heads[:kept]); err != nil {
		return err
	}
	for _, h := range append(heads[kept:], head{ID: old}) {
		if h.ID != "" && h.ID != id {
			discard(h.ID)
		}
	}
	return nil
}

// discard deletes a plan. What it leaves behind costs room and nothing else.
func discard(id string) {
	var tools []struct{ Name string }
	_, err := pdk.KeyValue.Load(id+"/tools", &tools)
	for i := 0; i < len(tools) && err == nil; i++ {
		err = pdk.KeyValue.Delete(id + "/op/" + tools[i].Name)
	}
	if err = errors.Join(err, pdk.KeyValue.Delete(id+"/parts"), pdk.KeyValue.Delete(id+"/tools")); err != nil {
		pdk.Warnf("cannot delete an old plan: %v", err)
	}
}

// operation loads what one tool needs. If the current plan lacks it, the state
// may have been lost or replaced since the listing, so that is made again first.
func (p *plans) operation(name string) (*operation, error) {
	if len(name) > maxName || clean(name) != name {
		return nil, source.ErrUnknown
	}
	op, err := p.stored(name)
	if errors.Is(err, source.ErrUnknown) {
		if _, err := p.tools(); err != nil {
			return nil, err
		}
		return p.stored(name)
	}
	return op, err
}

func (p *plans) stored(name string) (*operation, error) {
	id, _, err := p.current()
	if err != nil {
		return nil, err
	}
	op := new(operation)
	if found, err := pdk.KeyValue.Load(id+"/op/"+name, op); found || err != nil {
		return op, err
	}
	return nil, source.ErrUnknown
}
