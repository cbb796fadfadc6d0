package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// withArgument returns the connection of a server that has one argument.
func withArgument(t *testing.T, argument string) Connection {
	t.Helper()
	quoted, err := json.Marshal(argument)
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := Parse(fmt.Appendf(nil, `{"mcpServers": {"a": {"command": "a", "args": [%s]}}}`, quoted), "json")
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Connections[0]
}

func nested(opening, inner string, depth int) string {
	return strings.Repeat(opening, depth) + inner + strings.Repeat("}", depth)
}

func TestADefaultOrAPathMayHoldBraces(t *testing.T) {
	t.Setenv("SET", "value")
	t.Setenv("EMPTY", "")
	path := filepath.Join(t.TempDir(), "{5f2c}.txt")
	if err := os.WriteFile(path, []byte("from a file"), 0o600); err != nil {
		t.Fatal(err)
	}
	deepJSON := nested(`{"a":`, "1", maxBraceDepth)
	for text, want := range map[string]string{
		`${EMPTY:-{}}`:                              `{}`,
		`${SET:-{}}`:                                `value`,
		`${env:EMPTY:-{"a":{"b":"${SET}"}}}`:        `{"a":{"b":"value"}}`,
		`{"a":${EMPTY:-{}},"b":${SET:-{"c":1}}}`:    `{"a":{},"b":value}`,
		`${EMPTY:-${EMPTY:-${SET}}}`:                `value`,
		`${EMPTY:-$${SET}}`:                         `${SET}`,
		`$${EMPTY:-{}`:                              `${EMPTY:-{}`,
		`${1:-{}} ${fn({key: "${SET}"})}`:           `${1:-{}} ${fn({key: "value"})}`,
		"${file:" + path + "}":                      "from a file",
		"${EMPTY:-" + deepJSON + "}":                deepJSON,
		nested("${EMPTY:-", "end", maxBraceDepth+1): "end",
	} {
		if c := withArgument(t, text); !c.Enabled || c.Transport.Args[0] != want {
			t.Errorf("%s: got %q, want %q; %s", text, c.Transport.Args, want, c.Problem)
		}
	}
}

func TestAVariableWhoseBracesDoNotPairDisablesItsServer(t *testing.T) {
	t.Setenv("SET", "value")
	for _, text := range []string{
		"${SET:-canary", "${SET:-can{ary}", "${SET:-canary ${SET}", "${file:canary",
		"${SET:-" + nested("{", "canary", maxBraceDepth+1) + "}",
		nested("${SET:-", "canary", maxBraceDepth+2),
		strings.Repeat("${SET:-$${", 10000),
	} {
		c := withArgument(t, text)
		if c.Enabled || !strings.Contains(c.Problem, "args[0]: a variable's braces do not pair") || strings.Contains(c.Problem, "canary") {
			t.Errorf("%.80s: got %q", text, c.Problem)
		}
	}
}

// A text means the same once its literals are escaped, and an escaped one means itself.
func FuzzForms(f *testing.F) {
	f.Add(`${A:-{"a":"${B:-$${C}}"}}`)
	f.Add(`${1:-${A}} ${file:{a}} ${A:-a{b} ${A:-`)
	f.Fuzz(func(t *testing.T, text string) {
		expand := func(text string) (string, bool) {
			l := newLoader(testSystem(nil), "c", "")
			value := l.expand(&node{}, text, nil)
			return value, l.failures == 0
		}
		if got, ok := expand(Escape(text)); !ok || got != text {
			t.Errorf("escaped, %q gives %q", text, got)
		}
		want, ok := expand(text)
		if got, stillOK := expand(EscapeLiterals(text)); ok && (!stillOK || got != want) {
			t.Errorf("%q gives %q, but %q gives %q", text, want, EscapeLiterals(text), got)
		}
	})
}
