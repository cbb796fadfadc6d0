package provider

import (
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func TestParseChallenges(t *testing.T) {
	for field, want := range map[string]Challenge{
		`Bearer resource_metadata="https://a.test/m?x=1", scope="a b"`:          {MetadataURL: "https://a.test/m?x=1", Scopes: []string{"a", "b"}},
		`Basic realm="x, Bearer scope=no", bearer ERROR = insufficient_scope`:   {Error: "insufficient_scope"},
		`Negotiate abc==, Bearer error_description="say \"scope=no\"", scope=a`: {Scopes: []string{"a"}},
		`Bearer scope=a, DPoP scope=b`:                                          {Scopes: []string{"a"}},
	} {
		if got := ParseChallenges([]string{field}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", field, got)
		}
	}
}

func FuzzParseChallenges(f *testing.F) {
	f.Add(`Basic realm="x"`, `a "b" \`)
	f.Fuzz(func(t *testing.T, field, value string) {
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)
		if got := ParseChallenges([]string{field, `Bearer error="` + quoted + `"`}); got.Error != value {
			t.Errorf("got %q, want %q", got.Error, value)
		}
	})
}

func TestCovers(t *testing.T) {
	target, _ := url.Parse("https://a.test/team/mcp")
	for resource, want := range map[string]bool{
		"https://a.test/team/mcp": true, "https://A.test:443/": true, "https://a.test/team": true,
		"https://a.test/te": false, "https://b.test/team/mcp": false, "http://a.test/team/mcp": false, "": false,
	} {
		if covers(resource, target) != want {
			t.Errorf("%q: want %v", resource, want)
		}
	}
}
