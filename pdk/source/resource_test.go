package source

import (
	"fmt"
	"net/url"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range [][3]string{
		{"x://{a}/{b}.txt", "x://1/2.txt.txt", "map[a:1 b:2.txt]"},
		{"x://{+path}", "x://a/b%20c", "map[path:a/b c]"},
		{"x://{+path}/raw", "x://a/raw/b/raw", "map[path:a/raw/b]"},
		{"x://fixed", "x://fixed", "map[]"},
		{"x://fixed", "x://fixed/more", ""},
		{"x://{a}", "x://a/b", ""},
		{"x://{a}", "x://", ""},
		{"x://{a}", "x://%zz", ""},
		{"x://{a}.txt", "x://a.png", ""},
		{"x://{a}-{b}", "x://ab", ""},
	} {
		got := ""
		if variables, ok := match(c[0], c[1]); ok {
			got = fmt.Sprint(variables)
		}
		if got != c[2] {
			t.Errorf("%s against %s: got %q, want %q", c[1], c[0], got, c[2])
		}
	}
}

// FuzzMatch holds that no template panics, and that expanded values are found again.
func FuzzMatch(f *testing.F) {
	f.Add("x://{a", "x://{+b}}")
	f.Fuzz(func(t *testing.T, a, b string) {
		match(a, b)
		got, ok := match("x://{a}/{b}.txt", "x://"+url.PathEscape(a)+"/"+url.PathEscape(b)+".txt")
		if a != "" && b != "" && (!ok || got["a"] != a || got["b"] != b) {
			t.Errorf("%q and %q came back as %q", a, b, got)
		}
	})
}
