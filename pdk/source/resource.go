package source

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// A Resource is a resource as MCP lists it.
type Resource struct {
	URI         string `json:"uri"`
	Name        string `json:"name"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mimeType,omitempty"`

	read func() ([]byte, error)
}

// A Template stands for many resources. In its URI, {name} matches text without
// a slash, and {+name} any text. Each ends where the text that follows it begins.
type Template struct {
	URI         string `json:"uriTemplate"`
	Name        string `json:"name"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mimeType,omitempty"`

	read func(map[string]string) ([]byte, error)
}

// Contents is what a resource holds: either Text or Blob.
type Contents struct {
	URI      string  `json:"uri"`
	MIMEType string  `json:"mimeType,omitempty"`
	Text     *string `json:"text,omitempty"`
	Blob     []byte  `json:"blob,omitempty"`
}

func contentsOf(uri, mimeType string, data []byte) *Contents {
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return &Contents{URI: uri, MIMEType: mimeType, Blob: data}
	}
	return &Contents{URI: uri, MIMEType: mimeType, Text: new(string(data))}
}

// AddResource adds a resource. What read returns is sent as text if it is text.
func (s *Source) AddResource(r Resource, read func() ([]byte, error)) {
	r.read = read
	s.resources = append(s.resources, &r)
}

// AddTemplate adds the resources that match a template. Read is given the URI's
// variables, percent-decoded, so they may hold anything. It returns ErrUnknown
// where there is no such resource.
func (s *Source) AddTemplate(t Template, read func(variables map[string]string) ([]byte, error)) {
	t.read = read
	s.templates = append(s.templates, &t)
}

type readRequest struct {
	URI string `json:"uri"`
}

func (s *Source) read(r readRequest) (any, error) {
	mimeType, data, err := s.find(r.URI)
	if errors.Is(err, ErrUnknown) {
		return refusal(codeNoResource, "unknown resource %q", r.URI), nil
	} else if err != nil {
		return nil, fmt.Errorf("reading %s: %w", r.URI, err)
	}
	return map[string][]*Contents{"contents": {contentsOf(r.URI, mimeType, data)}}, nil
}

func (s *Source) find(uri string) (mimeType string, data []byte, err error) {
	for _, r := range s.resources {
		if r.URI == uri {
			data, err = r.read()
			return r.MIMEType, data, err
		}
	}
	for _, t := range s.templates {
		if variables, ok := match(t.URI, uri); ok {
			data, err = t.read(variables)
			return t.MIMEType, data, err
		}
	}
	return "", nil, ErrUnknown
}

func match(template, uri string) (map[string]string, bool) {
	variables := map[string]string{}
	for {
		literal, rest, more := strings.Cut(template, "{")
		var ok bool
		if uri, ok = strings.CutPrefix(uri, literal); !ok || !more {
			return variables, ok && uri == ""
		}
		var name string
		name, template, _ = strings.Cut(rest, "}")
		name, slashes := strings.CutPrefix(name, "+")
		end := len(uri) - len(template) // the last variable takes all that it can
		if next, _, more := strings.Cut(template, "{"); more {
			end = strings.Index(uri, next)
		}
		if end <= 0 || !slashes && strings.Contains(uri[:end], "/") {
			return nil, false
		}
		value, err := url.PathUnescape(uri[:end])
		if err != nil {
			return nil, false
		}
		variables[name], uri = value, uri[end:]
	}
}
