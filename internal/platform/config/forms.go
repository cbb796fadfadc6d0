package config

import (
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/lazy"
)

const (
	namePattern = `[A-Za-z_][A-Za-z0-9_]*`
	// maxBraceDepth is how deep the braces in a default or a file's path may nest.
	maxBraceDepth = 8
)

// These match the forms that variables take in a text, and the escape $${.
var (
	bracedForms = lazy.Regexp(bracedPattern())
	geminiForms = lazy.Regexp(bracedPattern() + `|\$` + namePattern + `|%` + namePattern + `%`)
)

// envReference matches the body of a form that names an environment variable.
var envReference = lazy.Regexp(`(?s)^(?:env:([^:]+)|(` + namePattern + `))(:-(.*))?$`)

func bracedPattern() string {
	const (
		escape = `\$\$\{`
		// A default or a path may hold braces: those of JSON, a folder's name or other variables.
		opening = `\$\{(?:(?:env:[^:{}]+|` + namePattern + `):-|file:)`
		// One whose braces do not pair is a form too, so that it is refused and not passed on as text.
		unpaired = opening + `[^}]*\}?`
		other    = `\$\{(?:\$\{[^{}]*\}|[^{}])*\}`
	)
	paired := strings.Repeat(`(?:[^{}]|\{`, maxBraceDepth) + `[^{}]*` + strings.Repeat(`\})*`, maxBraceDepth)
	return escape + `|` + opening + paired + `\}|` + unpaired + `|` + other
}

// bodyOf returns what follows the ${ of a form, up to its closing brace if it has one.
func bodyOf(form string) (body string, closed bool) { return strings.CutSuffix(form[2:], "}") }

// isPaired reports whether each brace of a form has its partner.
func isPaired(form string) bool { return strings.Count(form, "{") == strings.Count(form, "}") }
