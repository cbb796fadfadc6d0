package config

import "strings"

// A Literal is a part of a setting's text that holds no variable. It may hold the escape $${.
type Literal struct {
	Start, End int
	// InDefault says that it is in the default of a ${NAME:-default}.
	InDefault bool
}

// Literals returns the parts of a text in which a ${secret:NAME} could stand, in order.
func Literals(text string) []Literal { return literalsIn(text, 0, len(text), false) }

func literalsIn(text string, start, end int, inDefault bool) (literals []Literal) {
	done := start
	for _, at := range bracedForms().FindAllStringIndex(text[start:end], -1) {
		from, to := start+at[0], start+at[1]
		body, closed := bodyOf(text[from:to])
		if !closed || !isExpanded(body) {
			continue
		}
		literals, done = append(literals, Literal{done, from, inDefault}), to
		if m := envReference().FindStringSubmatch(body); m != nil {
			literals = append(literals, literalsIn(text, to-1-len(m[4]), to-1, true)...)
		}
	}
	return append(literals, Literal{done, end, inDefault})
}

// isExpanded reports whether what stands between ${ and } is a variable, or may hold one.
func isExpanded(body string) bool {
	switch scheme, _, _ := strings.Cut(body, ":"); scheme {
	case "/", "file", "secret", "input", "command", "config", "workspaceFolder":
		return true
	}
	return envReference().MatchString(body) || strings.Contains(body, "${")
}

// Unescape returns what the text of a Literal stands for.
func Unescape(text string) string { return strings.ReplaceAll(text, "$${", "${") }

// EscapeLiterals returns a text that means the same, with each ${ that starts no variable escaped.
func EscapeLiterals(text string) string {
	var out strings.Builder
	done := 0
	for _, l := range Literals(text) {
		out.WriteString(text[done:l.Start])
		out.WriteString(Escape(Unescape(text[l.Start:l.End])))
		done = l.End
	}
	return out.String()
}
