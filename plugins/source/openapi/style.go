package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// reserved is what allowReserved lets through. It lacks & = + # and %, with which
// a value could add parameters or change its own meaning.
const reserved = ":/?@!$'()*,;[]"

// A style says how a value is written in a URL, header or form.
type style struct {
	Style    string `json:"style,omitempty"`
	Explode  bool   `json:"explode,omitempty"`
	Reserved bool   `json:"reserved,omitempty"`
}

// escape percent-encodes all but the unreserved characters and those to keep.
func escape(text, keep string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0 || strings.IndexByte(keep, c) >= 0 {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return out.String()
}

func escapeAll(text string) string { return escape(text, "") }

// scalar writes what no style can nest as JSON.
func scalar(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		return value
	}
	return jsonText(value)
}

// items returns a value's pieces, escaped. An object's are names and values in
// turn, or name=value where it is exploded.
func (s style) items(value any, escape func(string) string) (items []string, named bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			items = append(items, escape(scalar(item)))
		}
		return items, false
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			switch text := escape(scalar(value[name])); {
			case value[name] == nil:
			case s.Explode:
				items = append(items, escape(name)+"="+text)
			default:
				items = append(items, escape(name), text)
			}
		}
		return items, s.Explode
	}
	return []string{escape(scalar(value))}, false
}

// expand writes a value in the style simple, label or matrix.
func (s style) expand(name string, value any, escape func(string) string) string {
	items, named := s.items(value, escape)
	switch {
	case s.Style == "matrix":
		return ";" + strings.Join(s.assign(escape(name), items, named, ","), ";")
	case s.Style == "label" && s.Explode:
		return "." + strings.Join(items, ".")
	case s.Style == "label":
		return "." + strings.Join(items, ",")
	}
	return strings.Join(items, ",")
}

// pairs writes a value as name=value pairs, in the style form, spaceDelimited,
// pipeDelimited or deepObject.
func (s style) pairs(name string, value any) []string {
	escapeValue := escapeAll
	if s.Reserved {
		escapeValue = func(text string) string { return escape(text, reserved) }
	}
	separator := ","
	switch s.Style {
	case "deepObject":
		return deepPairs(name, value, escapeValue)
	case "spaceDelimited":
		separator = "%20"
	case "pipeDelimited":
		separator = "%7C"
	}
	items, named := s.items(value, escapeValue)
	return s.assign(escapeAll(name), items, named, separator)
}

func (s style) assign(name string, items []string, named bool, separator string) []string {
	switch {
	case named || items == nil:
		return items
	case !s.Explode:
		return []string{name + "=" + strings.Join(items, separator)}
	}
	for i, item := range items {
		items[i] = name + "=" + item
	}
	return items
}

// deepPairs nests as a[b][0], as the servers that take nested values expect.
func deepPairs(name string, value any, escapeValue func(string) string) (pairs []string) {
	switch value := value.(type) {
	case nil:
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			pairs = append(pairs, deepPairs(name+"["+key+"]", value[key], escapeValue)...)
		}
	case []any:
		for i, item := range value {
			pairs = append(pairs, deepPairs(name+"["+strconv.Itoa(i)+"]", item, escapeValue)...)
		}
	default:
		pairs = []string{escapeAll(name) + "=" + escapeValue(scalar(value))}
	}
	return pairs
}
