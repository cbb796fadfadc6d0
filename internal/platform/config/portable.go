package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A Portable is an entry that means the same under mcpServers in any file. Its
// variables are unexpanded, and it has no key by which a client would be known.
type Portable struct {
	Description string `json:"description,omitempty"`
	Type        string `json:"type,omitempty"`
	Target
	Sandboxed    bool           `json:"sandboxEnabled,omitempty"`
	SandboxRules any            `json:"sandbox,omitempty"` // VS Code's
	Disabled     bool           `json:"disabled,omitempty"`
	IncludeTools []string       `json:"includeTools,omitzero"`
	ExcludeTools []string       `json:"excludeTools,omitempty"`
	Settings     map[string]any `json:"wfmcp,omitempty"`
}

// A Target is the part of an entry that says which server is reached, and as whom.
type Target struct {
	Command string         `json:"command,omitempty"`
	Args    []string       `json:"args,omitempty"`
	Env     map[string]any `json:"env,omitempty"` // a nil takes a name out of EnvFile
	EnvFile string         `json:"envFile,omitempty"`
	EnvVars []string       `json:"env_vars,omitempty"`
	Cwd     string         `json:"cwd,omitempty"`

	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// EnvHeaders are left out where their variables are unset.
	EnvHeaders map[string]string `json:"env_http_headers,omitempty"`
	// BearerVariable keeps a name that may be a pasted token, which errors must not print.
	BearerVariable string `json:"bearer_token_env_var,omitempty"`
	// The helpers are command lines, which only their shell expands.
	HeadersHelper string `json:"headersHelper,omitempty"`
	CodexHelper   string `json:"http_headers_helper,omitempty"`

	OAuth    any `json:"oauth,omitempty"`
	Scopes   any `json:"scopes,omitempty"`
	Resource any `json:"oauth_resource,omitempty"`
}

// A translator translates the entry being read, which has loaded without a fault.
type translator struct {
	*loader
	scope         Scope
	usesWorkspace bool
}

func (p *translator) server(c Connection) Server {
	e, t := p.entry, c.Transport
	s := Server{Keys: e.keys(), Connection: c, Brokers: p.brokerConfigs(t)}
	s.Forced = e.get(ownKey, "enabled") != nil && p.flag(e.get(ownKey, "enabled"))
	out := &s.Portable
	out.Description, out.Disabled = c.Description, !c.Enabled && c.Problem == ""
	if rules, enabled := p.vsCodeSandbox(); enabled {
		out.Sandboxed, out.SandboxRules = true, p.sandbox(rules)
	}
	p.settings(out)

	if e.get(ownKey, "transport") == nil && t.Plugin != "stdio" && string(t.Config) != `{"fallback":true}` {
		out.Type = t.Plugin
	}
	remote := slices.Contains([]string{"http", "sse", "websocket"}, t.Plugin)
	if command := e.first("command"); command != nil && !remote {
		p.launch(&out.Target, command)
	}
	if address := e.first(urlKeys...); address != nil && t.Plugin != "stdio" {
		p.remote(&out.Target, address)
		if e.hasOwnProjectHelper() && out.Settings["inherit_env"] == nil {
			out.Settings["inherit_env"] = true
		}
	}
	s.UsesWorkspace = p.usesWorkspace
	return s
}

// settings puts the file's defaults into the entry. Tool filters go under the
// clients' keys, which narrow another file's defaults and do not replace them.
func (p *translator) settings(out *Portable) {
	e, nodes := p.entry, map[string]*node{}
	out.Settings = map[string]any{}
	take := func(from *node) {
		for _, n := range p.members(from) {
			if n.kind != kindNull {
				nodes[n.key] = n
			}
		}
	}
	take(p.root.get(ownKey, "defaults"))
	for key, value := range p.clientSettings(false) {
		if d, ok := value.(time.Duration); ok {
			delete(nodes, key)
			out.Settings[key] = max(d, time.Millisecond).String()
		}
	}
	take(e.get(ownKey))

	var filters Connection
	for key, n := range nodes {
		varies := slices.ContainsFunc(n.items, func(item *node) bool { return p.forms().MatchString(item.text) })
		switch {
		case key == "enabled", key == "description":
		case key == "include_tools" && !varies:
			filters.IncludeTools = p.literals(n)
		case key == "exclude_tools" && !varies:
			filters.ExcludeTools = p.literals(n)
		case key == "roots" && n.kind == kindList:
			roots := []string{}
			for _, root := range n.items {
				roots = append(roots, p.location(root, root.text))
			}
			out.Settings[key] = roots
		case key == "sandbox":
			// VS Code's keys win over the defaults, as they would not over this.
			if !out.Sandboxed || e.get(ownKey, key) != nil {
				out.Settings[key] = p.sandbox(n)
			}
		case key == "tls":
			files := map[string]string{}
			for _, file := range n.items {
				if file.kind != kindNull {
					files[file.key] = p.location(file, file.text)
				}
			}
			out.Settings[key] = files
		default:
			out.Settings[key] = p.tree(n)
		}
	}
	p.narrowTools(&filters)
	out.IncludeTools, out.ExcludeTools = filters.IncludeTools, filters.ExcludeTools
}

func (p *translator) launch(out *Target, command *node) {
	e := p.entry
	launch := e.node
	if command.kind == kindMap {
		launch, command = command, command.first("path")
	}
	out.Command = p.translate(command, command.text, nil)
	if file := e.first("envFile"); file != nil {
		out.EnvFile = p.location(file, file.text)
	}
	out.Env = map[string]any{}
	for _, n := range p.members(cmp.Or(launch.get("env"), e.get("env"))) {
		if n.kind != kindNull {
			out.Env[n.key] = p.translate(n, n.text, nil)
		} else if out.EnvFile != "" {
			out.Env[n.key] = nil
		}
	}
	staysIfUnset := func(name string) bool {
		return out.Env[name] == nil && e.client.passesArgsAsWritten()
	}
	for _, arg := range p.list(cmp.Or(launch.get("args"), e.get("args"))) {
		if arg.kind != kindNull || arg.text != "" {
			out.Args = append(out.Args, p.translate(arg, arg.text, staysIfUnset))
		}
	}
	if n := e.byKey["cwd"]; n != nil && n.text != "" {
		out.Cwd = p.folder(n)
	}
	for _, n := range p.list(e.get("env_vars")) {
		out.EnvVars = append(out.EnvVars, cmp.Or(n.get("name"), n).text)
	}
}

func (p *translator) remote(out *Target, address *node) {
	e := p.entry
	out.URL, out.Headers, out.EnvHeaders = p.translate(address, address.text, nil), map[string]string{}, map[string]string{}
	set := func(name, value string) {
		maps.DeleteFunc(out.Headers, func(other, _ string) bool { return strings.EqualFold(other, name) })
		out.Headers[name] = value
	}
	for _, n := range slices.Concat(p.members(e.get("headers")), p.members(e.get("http_headers"))) {
		if n.kind != kindNull {
			set(n.key, p.translate(n, n.text, nil))
		}
	}
	for _, n := range p.members(e.get("env_http_headers")) {
		out.EnvHeaders[n.key] = n.text
	}
	if n := e.first("bearer_token_env_var"); n != nil && conventionalName().MatchString(n.text) {
		set("Authorization", "Bearer ${"+n.text+"}")
	} else if n != nil {
		out.BearerVariable = n.text
	}
	out.HeadersHelper, out.CodexHelper = p.literal(e.first(claudeHelperKey)), p.literal(e.first(codexHelperKey))
	out.OAuth, out.Scopes, out.Resource = p.oauth(e.first("oauth", "auth")), p.tree(e.first("scopes")), p.tree(e.first("oauth_resource"))
}

// oauth is tree for a client's OAuth block. A client secret that is written as a number
// becomes text, which is how it is read and what a reference in its place gives.
func (p *translator) oauth(block *node) any {
	out := p.tree(block)
	if members, ok := out.(map[string]any); ok {
		if n := clientSecretIn(block); n.is(kindNumber) {
			members[n.key] = n.text
		}
	}
	return out
}

// tree returns any value, with its text translated.
func (p *translator) tree(n *node) any {
	switch {
	case n.is(kindMap):
		m := map[string]any{}
		for _, item := range n.items {
			m[item.key] = p.tree(item)
		}
		return m
	case n.is(kindList):
		list := []any{}
		for _, item := range n.items {
			list = append(list, p.tree(item))
		}
		return list
	case n.is(kindText):
		return p.translate(n, n.text, nil)
	case n == nil:
		return nil
	}
	return p.plain(n)
}

// location translates a path. A relative one stays so in a project's entry, and
// in any other starts at the folder of the file that it came from.
func (p *translator) location(n *node, text string) string {
	translated := p.translate(n, text, nil)
	if p.scope.Project != "" || !p.isRelative(n, text) {
		return translated
	}
	return Escape(p.workspace) + string(filepath.Separator) + strings.TrimPrefix(translated, "./")
}

// folder translates a server's working folder, which a client that has one file
// for all projects takes from the project that is open.
func (p *translator) folder(n *node) string {
	if !p.scope.Everywhere || !p.isRelative(n, n.text) {
		return p.location(n, n.text)
	}
	p.usesWorkspace = true
	return "${workspaceFolder}/" + strings.TrimPrefix(p.translate(n, n.text, nil), "./")
}

func (p *translator) isRelative(n *node, path string) bool {
	// What an unset variable will hold is unknown, and most likely absolute.
	if first := p.forms().FindStringIndex(path); first != nil && first[0] == 0 {
		if form := path[:first[1]]; form == "${workspaceFolder}" || form == "${workspaceRoot}" || p.expand(n, form, nil) == "" {
			return false
		}
	}
	now := p.untilde(n, p.expand(n, path, nil))
	return now != "" && !filepath.IsAbs(now) && !os.IsPathSeparator(now[0]) && !strings.HasPrefix(now, "file:")
}

// Escape returns a text as a config has to write it, so that none of it is taken for a variable.
func Escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// translate rewrites the variables in s whose meaning depends on the file or its client.
func (p *translator) translate(n *node, s string, staysIfUnset func(name string) bool) string {
	var out strings.Builder
	done := 0
	for _, at := range p.forms().FindAllStringIndex(s, -1) {
		before, form := s[done:at[0]], s[at[0]:at[1]]
		done = at[1]
		switch {
		case form == "$${":
		case strings.HasPrefix(form, "${"):
			form = p.translateBraced(n, form, staysIfUnset)
		case form[0] == '$' || runtime.GOOS == "windows":
			form = "${env:" + strings.Trim(form, "$%") + "}"
			// A $ just before it would make the escape $${.
			if rest, found := strings.CutSuffix(before, "$"); found {
				before = rest + "${WFMCP_DOLLAR:-$}"
			}
		}
		out.WriteString(before + form)
	}
	return out.String() + s[done:]
}

func (p *translator) translateBraced(n *node, form string, staysIfUnset func(string) bool) string {
	body, closed := bodyOf(form)
	if !closed {
		return form
	}
	switch body {
	case "workspaceFolder", "workspaceRoot", "workspaceFolderBasename":
		p.usesWorkspace = true
		return form
	case "userHome", "pathSeparator":
		return form
	}
	if m := envReference().FindStringSubmatch(body); m != nil {
		switch {
		case m[3] != "":
			return "${" + strings.TrimSuffix(body, m[4]) + p.translate(n, m[4], nil) + "}"
		case m[2] != "" && staysIfUnset != nil && staysIfUnset(m[2]):
			return "${" + body + ":-$" + form + "}"
		}
		return form
	}
	switch scheme, rest, _ := strings.Cut(body, ":"); scheme {
	case "file":
		return "${file:" + p.location(n, rest) + "}"
	case "input":
		if fallback := p.inputs[rest].get("default"); fallback != nil {
			// A default with a stray brace cannot be written, so its variable will have to be set.
			withDefault := "${" + InputVariable(rest) + ":-" + Escape(fallback.text) + "}"
			if isPaired(withDefault) && bracedForms().FindString(withDefault) == withDefault {
				return withDefault
			}
		}
	}
	return form
}

// Identity is equal for two targets that differ at most in how they spell a variable.
func (t Target) Identity() string {
	text, _ := json.Marshal(t) // it holds only what JSON can
	return strings.ReplaceAll(string(text), "${env:", "${")
}
