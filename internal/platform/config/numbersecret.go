package config

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// Variables give text, but a plugin's setting may have to be a number. So a setting
// that is just ${number:${secret:NAME}} has the secret as a JSON number.
const numberPrefix = "${number:"

// AsNumber returns the form of a ${secret:NAME} that gives a number. It returns any other text as it is.
func AsNumber(reference string) string {
	typed := numberPrefix + reference + "}"
	if _, ok := NumberSecret(typed); ok {
		return typed
	}
	return reference
}

// NumberSecret returns the name in a text that is just ${number:${secret:NAME}}.
func NumberSecret(text string) (name string, ok bool) {
	name, opens := strings.CutPrefix(text, numberPrefix+secretPrefix)
	name, closes := strings.CutSuffix(name, "}}")
	return name, opens && closes && CheckSecretName(name) == nil
}

// IsNumber reports whether a text is a JSON number and nothing more.
func IsNumber(text string) bool {
	parsed := gjson.Parse(text)
	return parsed.Type == gjson.Number && parsed.Raw == text && json.Valid([]byte(text))
}

// storedNumber returns the value of ${number:${secret:NAME}} at n.
func (l *loader) storedNumber(n *node, name string) json.Number {
	value := strings.TrimSpace(l.storedSecret(n, name))
	if IsNumber(value) {
		return json.Number(value)
	}
	// One that is not set has been reported, and one that is not read yet has a placeholder.
	if value != "" && l.secret != nil {
		l.unusable(n, "the secret %q is not a number; run `wfmcp secret set %s`, or write %s for text", name, name, SecretReference(name))
	}
	return "0"
}
