package provider

import (
	"regexp"
	"strings"
)

// element is a parameter with its value, or a bare word: a scheme or a token68.
var element = regexp.MustCompile(`([^\s,="]+)(?:\s*(=)\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)

var quotedPair = regexp.MustCompile(`\\(.)`)

// A Challenge is what a server's Bearer challenges say, the later over the earlier.
type Challenge struct {
	MetadataURL string
	Error       string
	// Scopes are those of all of them.
	Scopes []string
}

// ParseChallenges reads WWW-Authenticate fields (RFC 9110, section 11.6.1).
func ParseChallenges(fields []string) (c Challenge) {
	for _, field := range fields {
		bearer := false
		for _, m := range element.FindAllStringSubmatch(field, -1) {
			name, value := strings.ToLower(m[1]), quotedPair.ReplaceAllString(m[3], "$1")+m[4]
			switch {
			case m[2] == "":
				bearer = name == "bearer"
			case !bearer:
			case name == "resource_metadata":
				c.MetadataURL = value
			case name == "error":
				c.Error = value
			case name == "scope":
				c.Scopes = Union(c.Scopes, strings.Fields(value))
			}
		}
	}
	return c
}

// Union returns each scope of the lists once, in order.
func Union(lists ...[]string) (all []string) {
	seen := map[string]bool{}
	for _, list := range lists {
		for _, scope := range list {
			if !seen[scope] {
				all, seen[scope] = append(all, scope), true
			}
		}
	}
	return all
}
