package secrets

import (
	"slices"
	"strings"
	"unicode"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/lazy"
	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

// This file tells the text of a key from harmless text. In doubt it is a key. That changes
// nothing that a server gets, but the text is then masked wherever it appears.

const shortestKey = 8

var (
	// quantityName matches names such as cookie_max_age, whose numbers are about a credential.
	quantityName = lazy.Regexp(`(?:(?i:[_.-](?:` + quantities + `))|[a-z](?:` + quantities + `))$`)
	// pathStart matches a variable that names a folder, or a path's usual first step, also in a default.
	pathStart = lazy.Regexp(`^(?:\$\{[\w:]+:-)?(?:` +
		`\$\{(?:env:)?(?:userHome|workspaceFolder|workspaceRoot|USERPROFILE|(?:LOCAL)?APPDATA|PWD|TMPDIR|(?:\w+_)?(?:HOME|DIR|FOLDER|ROOT|PATH))(?::-[^}]*)?\}(?:[/\\]|\$\{(?:/|pathSeparator)\})` +
		`|(?:~|\.\.?|[A-Za-z]:|/(?:` + redact.RootFolders + `))[/\\])`)
	// wordWithVariable matches a value with a variable in it, within a command line or a URL.
	wordWithVariable = lazy.Regexp(`[^\s"'=;&]*\$\{[^\s"'=;&]*`)
	// compoundValue matches a URL, or settings of which one is given by a variable.
	compoundValue = lazy.Regexp(`^\w[\w+.:-]*://|(?:^|[\s;&?])[A-Za-z][\w.-]*=\$\{`)
	// plainSteps matches steps of a path in lower case, or a prefix such as "cache:".
	plainSteps = lazy.Regexp(`^[a-z/._-]*:?$`)
	// plainVariable matches one that has no default.
	plainVariable = lazy.Regexp(`\$?\$\{(?:env:|input:)?\w[\w.-]*\}`)
)

const quantities = `Age|Attempts|Bits|Bytes|Days|Hours|Interval|Lifetime|Minutes|Ms|Retries|Rounds|Seconds|Size|Version`

func isNamedCredential(name, value string) bool {
	level := redact.Classify(name)
	switch {
	case level == redact.Public, config.IsNumber(value) && quantityName().MatchString(name):
		return false
	case level == redact.SecretUnlessNumber && config.IsNumber(literalText(value)):
		return false
	case level == redact.Ambiguous && config.IsNumber(value):
		return len(value) >= shortestKey
	case literalText(value) != value:
		// With a variable in it, a value may have any length, and a slash alone does not make it a path.
		return !pathStart().MatchString(value) && redact.SecretVariable(name, "x"+value)
	}
	// A name that may mean something else needs a value that could be a key.
	return (level == redact.Secret || len(value) >= shortestKey) && redact.SecretVariable(name, value)
}

// literalText returns a text without its variables, but with their defaults.
func literalText(text string) string {
	var out strings.Builder
	for _, literal := range config.Literals(text) {
		out.WriteString(text[literal.Start:literal.End])
	}
	return out.String()
}

// disguised returns a text of the same length in which package redact also finds the keys
// that have a variable in them. It would pass over those that start like a variable or a path.
func disguised(text string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return wordWithVariable().ReplaceAllStringFunc(text, func(word string) string {
		if pathStart().MatchString(word) {
			return word
		}
		word = plainVariable().ReplaceAllStringFunc(word, func(variable string) string {
			if strings.HasPrefix(variable, "$$") {
				return variable
			}
			return strings.Repeat("x", len(variable))
		})
		if word[0] == '/' || word[0] == '\\' {
			return "x" + word[1:]
		}
		return word
	})
}

// isKeyBesideVariable is false for text that only joins variables, or names the scheme of a header.
func isKeyBesideVariable(text string) bool {
	const longestJoint = len("://")
	if len(text) <= longestJoint && strings.Trim(text, ` :/\-_.,;=@|`) == "" {
		return false
	}
	schemes := []string{"bearer ", "basic ", "token ", "apikey ", "api-key ", "key ", "bot ", "oauth ", "dpop ", "jwt ", "ssws "}
	return !slices.Contains(schemes, strings.ToLower(text))
}

// isFrame reports whether value[from:to], beside a variable, only gives a named value its form: it is
// the rest of a URL or a connection string, or of a path whose name need not mean a credential.
func isFrame(name, value string, from, to int) bool {
	part := value[from:to]
	if compoundValue().MatchString(value) {
		inPart := func(m redact.Match) bool { return m.Start < to && m.End > from }
		words := strings.FieldsFunc(part, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		return !slices.ContainsFunc(redact.Find(disguised(value)), inPart) && !slices.ContainsFunc(words, couldBeGenerated)
	}
	startsStep := from == 0 || part[0] == '/'
	endsStep := to == len(value) || strings.HasSuffix(part, "/") || strings.HasSuffix(part, ":")
	return redact.Classify(name) == redact.Ambiguous && startsStep && endsStep && plainSteps().MatchString(part)
}

// couldBeGenerated judges a word of letters and digits.
func couldBeGenerated(word string) bool {
	const longestWord = 19
	return len(word) > longestWord || len(word) >= shortestKey && strings.ContainsFunc(word, unicode.IsDigit)
}

// isKeyAsDefault judges the whole default of a ${NAME:-default}.
func isKeyAsDefault(text string) bool { return redact.SecretVariable("password", text) }

// standsForKey reports whether a text is not a key itself: it is blank, a mask, or a variable for a shell.
func standsForKey(text string) bool {
	isShellVariable := strings.HasPrefix(text, "${") && strings.IndexByte(text, '}') == len(text)-1 && !strings.Contains(text, ":-")
	return strings.TrimSpace(text) == "" || strings.Contains(text, redact.Mark) || isShellVariable
}
