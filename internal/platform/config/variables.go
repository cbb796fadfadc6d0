package config

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// unusable records that n cannot be resolved here and now. In a server's
// entry that disables the one connection; elsewhere it is an error.
func (l *loader) unusable(n *node, format string, args ...any) {
	const maxProblems = 10
	if l.entry == nil {
		l.fail(n, format, args...)
	} else if len(l.entry.problems) < maxProblems {
		l.entry.problems = append(l.entry.problems, l.note(n, format, args...))
	}
}

// text returns a scalar with its variables expanded.
func (l *loader) text(n *node) string { return l.expand(n, l.literal(n), nil) }

// expand replaces the variables in s, which stands at n. What a variable
// brings in is not expanded again. An unset ${NAME} for which childsOwn (if
// not nil) is true is left for the child process.
func (l *loader) expand(n *node, s string, childsOwn func(name string) bool) string {
	return l.forms().ReplaceAllStringFunc(s, func(form string) string {
		var value string
		switch {
		case form == "$${":
			return "${"
		case l.expanded > maxFileBytes:
		case strings.HasPrefix(form, "${"):
			value = l.braced(n, form, childsOwn)
		case form[0] == '$' || runtime.GOOS == "windows":
			value = l.variable(n, strings.Trim(form, "$%"))
		default:
			return form
		}
		l.bringIn(n, len(value))
		return value
	})
}

// forms matches the variables of the entry's client.
func (l *loader) forms() *regexp.Regexp {
	if l.entry != nil && l.entry.client == gemini {
		return geminiForms()
	}
	return bracedForms()
}

// bringIn counts bytes from outside the file against its size limit.
func (l *loader) bringIn(n *node, size int) {
	l.expanded += size
	if l.expanded > maxFileBytes && size > 0 {
		l.fail(n, "variables and files bring in more than %d MiB; pass large files by their path", maxFileBytes>>20)
	}
}

func (l *loader) braced(n *node, form string, childsOwn func(string) bool) string {
	if !isPaired(form) {
		l.unusable(n, "a variable's braces do not pair, or nest more than %d deep; close it, keep its default as a ${secret:NAME}, or write $${ for a literal ${", maxBraceDepth)
		return ""
	}
	body, _ := bodyOf(form)
	switch body {
	case "userHome":
		return l.homeDir(n)
	case "workspaceFolder", "workspaceRoot":
		return l.workspaceFolder(n)
	case "workspaceFolderBasename":
		return filepath.Base(l.workspaceFolder(n))
	case "pathSeparator", "/":
		return string(filepath.Separator)
	}
	if m := envReference().FindStringSubmatch(body); m != nil {
		name := m[1] + m[2]
		// Another client may lack the variable, and need the secret in its default.
		l.namesSecrets = l.namesSecrets || strings.Contains(m[4], secretPrefix)
		switch value, set := l.lookup(name); {
		case value == "" && m[3] != "":
			return l.expand(n, m[4], childsOwn)
		case !set && m[2] != "" && childsOwn != nil && childsOwn(name):
			return form
		}
		return l.variable(n, name)
	}
	switch scheme, rest, _ := strings.Cut(body, ":"); scheme {
	case "file":
		value := strings.TrimRight(l.fileText(n, l.expand(n, rest, nil)), "\n")
		l.noteSecret(value)
		return value
	case "secret":
		return l.storedSecret(n, rest)
	case "input":
		return l.input(n, rest)
	case "command", "config", "workspaceFolder":
		l.unusable(n, "only an editor can fill in ${%s:...}; write the value, or use ${env:NAME}", scheme)
	}
	return form // a shell's own syntax, such as ${1} or ${f%.txt}
}

func (l *loader) variable(n *node, name string) string {
	value, set := l.lookup(name)
	if !set {
		l.unusable(n, "the variable %.80q is not set; set it where wfmcp starts, or give a default as in ${NAME:-value}", name)
	}
	l.noteNamedValue(name, value)
	return value
}

// InputVariable returns the name of the variable that stands in for one of VS Code's inputs.
func InputVariable(id string) string {
	return "WFMCP_INPUT_" + strings.ToUpper(separators().ReplaceAllString(id, "_"))
}

// input stands in for a VS Code prompt, whose answers are not in the file.
func (l *loader) input(n *node, id string) string {
	name := InputVariable(id)
	declared := l.declaredInputs()[id]
	value, set := l.lookup(name)
	if fallback := declared.get("default"); !set && fallback != nil {
		value = l.literal(fallback)
	} else if !set {
		l.unusable(n, "wfmcp cannot prompt for the input %.80q; set %.100s where wfmcp starts", id, name)
	}
	if password := declared.get("password"); password != nil && l.flag(password) {
		l.noteSecret(value)
	}
	l.noteNamedValue(name, value)
	return value
}

func (l *loader) declaredInputs() map[string]*node {
	if l.inputs == nil {
		l.inputs = map[string]*node{}
		for _, list := range []*node{l.root.get("inputs"), l.root.get("mcp", "inputs")} {
			for _, input := range l.list(list) {
				l.inputs[l.literal(input.get("id"))] = input
			}
		}
	}
	return l.inputs
}

// fileText returns the text of the file that n names.
func (l *loader) fileText(n *node, path string) string {
	if l.expanded > maxFileBytes {
		return ""
	}
	data, err := l.readOnce(l.resolve(n, path))
	if err == nil {
		data, err = decodeText(data)
	}
	if err != nil {
		l.unusable(n, "cannot read the file named here: %v; check its path, which starts at %q if relative", err, l.workspace)
	}
	return string(data)
}

func (l *loader) homeDir(n *node) string {
	if l.entry != nil {
		l.entry.perClient = true
	}
	if l.home == "" {
		l.unusable(n, "the home folder is unknown; set HOME, or write the full path")
	}
	return l.home
}

// untilde expands a leading ~.
func (l *loader) untilde(n *node, path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		return filepath.Join(l.homeDir(n), rest)
	}
	return path
}

// resolve makes path absolute.
func (l *loader) resolve(n *node, path string) string {
	path = l.untilde(n, path)
	if filepath.IsAbs(path) || path != "" && os.IsPathSeparator(path[0]) {
		return filepath.Clean(path)
	}
	return filepath.Join(l.workspace, path)
}
