package secrets

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

// ReplaceCredentials returns a server's entry, in any client's form, with what replace
// returns in place of each credential that stands there in clear. The label is the name of
// its variable, header or option. Credentials are known by such names and by their formats.
// The value is the one that the server gets, so it has no escapes. Where replace returns it,
// the entry stays as it is written. A secret's reference in place of a plugin's number gives a number.
func ReplaceCredentials(entry json.RawMessage, replace func(label, value string) string) json.RawMessage {
	return mapMembers(gjson.ParseBytes(entry), finder{replace: replace, unmovable: func(string) {}}.member)
}

// Unmovable returns the label of a credential that ReplaceCredentials has to leave in an
// entry, since no reference would be expanded in its place.
func Unmovable(entry json.RawMessage) (label string, found bool) {
	f := finder{
		replace:   func(_, value string) string { return value },
		unmovable: func(name string) { label, found = name, true },
	}
	mapMembers(gjson.ParseBytes(entry), f.member)
	return label, found
}

// ExplainUnmovable tells the user what to do about a label that Unmovable has returned.
func ExplainUnmovable(label string) string {
	return fmt.Sprintf("%.80q has a key where no secret can stand, such as inside a shell's ${1:-...}; write it more simply", label)
}

type finder struct {
	replace   func(label, value string) string
	unmovable func(label string)
	// typed is set in a plugin's settings and a tool's arguments, where a number has to stay one.
	typed bool
}

// member looks only under the keys in which variables are expanded.
func (f finder) member(key string, value gjson.Result) json.RawMessage {
	switch key {
	case "wfmcp", "transport", "requestOptions", "command", "auth":
		if value.IsObject() && (key != "auth" || value.Get("plugin").Exists() || value.Get("config").Exists()) {
			return mapMembers(value, f.member)
		}
		if value.Type == gjson.String && key != "command" {
			break // a plugin's name
		}
		return f.setting(key, value)
	case "wrappers":
		if value.IsArray() {
			wrappers := []json.RawMessage{}
			for _, wrapper := range value.Array() {
				wrappers = append(wrappers, mapMembers(wrapper, f.member))
			}
			return configfile.Marshal(wrappers)
		}
	case "tools":
		return mapMembers(value, func(_ string, tool gjson.Result) json.RawMessage { return mapMembers(tool, f.member) })
	case "config", "fixed", "defaults":
		f.typed = true
		return f.setting(key, value)
	case "env", "envs", "environment", "args", "headers", "http_headers", "url", "uri", "serverUrl", "httpUrl", "apiKey", "oauth", "proxy":
		return f.setting(key, value)
	}
	return json.RawMessage(value.Raw)
}

func (f finder) setting(name string, value gjson.Result) json.RawMessage {
	switch {
	case value.IsObject():
		return mapMembers(value, f.setting)
	case value.IsArray():
		items, previous := []json.RawMessage{}, ""
		for _, item := range value.Array() {
			switch {
			case item.Type == gjson.String && !isNamedCredential(name, item.Str):
				items = append(items, configfile.Marshal(f.argument(previous, item.Str)))
			case item.Type == gjson.Number && !isNamedCredential(name, item.Raw):
				items = append(items, f.numberOr(item, f.argument(previous, item.Raw)))
			default:
				items = append(items, f.setting(name, item))
			}
			previous = item.Str
		}
		return configfile.Marshal(items)
	case value.Type == gjson.Number && isNamedCredential(name, value.Raw):
		return f.numberOr(value, f.replace(name, value.Raw))
	case value.Type != gjson.String:
		return json.RawMessage(value.Raw)
	case isNamedCredential(name, value.Str):
		return configfile.Marshal(f.span(name, value.Str, 0, len(value.Str)))
	}
	return configfile.Marshal(f.within(name, value.Str))
}

// numberOr keeps a number whose text has not been replaced.
func (f finder) numberOr(number gjson.Result, text string) json.RawMessage {
	switch {
	case text == number.Raw:
		return json.RawMessage(number.Raw)
	case f.typed:
		return configfile.Marshal(config.AsNumber(text))
	}
	return configfile.Marshal(text)
}

// argument knows a credential by the option before it, too.
func (f finder) argument(previous, arg string) string {
	if redact.IsScript(previous, arg) {
		return f.script(arg)
	}
	seen := disguised(arg)
	before, after, found := strings.Cut(redact.Argument(previous, seen), redact.Mark)
	if !found || len(before)+len(after) >= len(arg) || !strings.HasPrefix(seen, before) || !strings.HasSuffix(seen, after) {
		return f.within("argument", arg)
	}
	label := strings.Trim(arg[:len(before)], "-=: ")
	switch {
	case strings.Contains(before, "://"):
		label = "url"
	case label == "" && strings.HasPrefix(previous, "-"):
		label = strings.TrimLeft(previous, "-")
	case label == "":
		label = "argument"
	}
	return f.span(label, arg, len(before), len(arg)-len(after))
}

// script names each credential in a shell's command line after the word before it.
func (f finder) script(text string) string {
	for _, match := range slices.Backward(redact.FindInScript(disguised(text))) {
		before := strings.TrimRight(text[:match.Start], `=: "'`)
		word := before[len(strings.TrimRight(before, config.SecretNameCharacters)):]
		label := cmp.Or(strings.TrimLeft(word, "-"), "argument")
		text = f.span(label, text, match.Start, match.End)
	}
	return text
}

// within replaces the credentials that are part of a text, such as a URL's password.
func (f finder) within(label, text string) string {
	for _, match := range slices.Backward(redact.Find(disguised(text))) {
		text = f.span(label, text, match.Start, match.End)
	}
	return text
}

// span replaces text[start:end], but for its variables and the scheme of an Authorization header.
func (f finder) span(label, text string, start, end int) string {
	if scheme, rest, found := strings.Cut(text[start:end], " "); found && slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(scheme)) {
		start = end - len(strings.TrimLeft(rest, " "))
	}
	original := text
	for _, literal := range slices.Backward(config.Literals(text)) {
		from, to := max(start, literal.Start), min(end, literal.End)
		if from >= to {
			continue
		}
		value := config.Unescape(text[from:to])
		isKey := true
		switch {
		case from == start && to == end:
		case literal.InDefault && strings.HasSuffix(text[:from], ":-") && strings.HasPrefix(text[to:], "}"):
			isKey = isKeyAsDefault(value)
		default:
			whole := original[start:end]
			isKey = isKeyBesideVariable(value) && !pathStart().MatchString(whole) && !isFrame(label, whole, from-start, to-start)
		}
		if !isKey || standsForKey(value) {
			continue
		}
		if !isReplaceable(text, from, to) {
			f.unmovable(label)
		} else if replaced := f.replace(label, value); replaced != value {
			text = text[:from] + replaced + text[to:]
		}
	}
	return text
}

// isReplaceable reports whether a reference in place of text[from:to] would mean the same.
func isReplaceable(text string, from, to int) bool {
	cutsEscape := strings.HasSuffix(text[:to], "$") && strings.HasPrefix(strings.TrimLeft(text[to:], "$"), "{")
	if cutsEscape {
		return false
	}
	// A reference is not expanded after a $, nor inside a shell's ${...}.
	reference := config.SecretReference("x")
	literals := config.Literals(text[:from] + reference + text[to:])
	isExpanded := slices.ContainsFunc(literals, func(l config.Literal) bool { return l.Start == from+len(reference) })
	// Without a brace that the key holds, the text around it may become a variable.
	return isExpanded && len(literals) == len(config.Literals(text))+1
}

// mapMembers keeps the order of an object's keys.
func mapMembers(object gjson.Result, change func(key string, value gjson.Result) json.RawMessage) json.RawMessage {
	if !object.IsObject() {
		return json.RawMessage(object.Raw)
	}
	var members []string
	for key, value := range object.ForEach {
		members = append(members, key.Raw+":"+string(change(key.Str, value)))
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}

// MapStrings returns a JSON value with each of its strings changed, and its keys as they are.
func MapStrings(value json.RawMessage, change func(string) string) json.RawMessage {
	switch parsed := gjson.ParseBytes(value); {
	case parsed.IsObject():
		return mapMembers(parsed, func(_ string, member gjson.Result) json.RawMessage {
			return MapStrings(json.RawMessage(member.Raw), change)
		})
	case parsed.IsArray():
		items := []json.RawMessage{}
		for _, item := range parsed.Array() {
			items = append(items, MapStrings(json.RawMessage(item.Raw), change))
		}
		return configfile.Marshal(items)
	case parsed.Type == gjson.String:
		return configfile.Marshal(change(parsed.Str))
	}
	return value
}

// IsPlaceholder reports whether a value is one that a README has in place of a credential.
func IsPlaceholder(value string) bool {
	lower := strings.ToLower(value)
	if strings.HasPrefix(lower, "<") && strings.HasSuffix(lower, ">") || strings.HasSuffix(lower, "...") || strings.HasSuffix(lower, "xxxxxx") {
		return true
	}
	words := strings.FieldsFunc(lower, func(r rune) bool { return strings.ContainsRune(" _-[]{}", r) })
	return len(words) > 1 && (slices.Contains(words, "your") || words[len(words)-1] == "here")
}
