package redact

import (
	"strings"
	"testing"
)

func TestFinders(t *testing.T) {
	key := "ghp_" + strings.Repeat("a1B2", 9)
	for name, tt := range map[string]struct {
		find func(string) []Match
		// What is to be found stands between « and ».
		texts []string
	}{
		"keys": {FindKeys, []string{
			"«" + key + "»", "é«" + key + "».", `a\n«` + key + "»", "t%3D«" + key + "»", "x" + key, "\x1b[1m«" + key + "»\x1b[0m",
			"«AKIA" + "IOSFODNN7EXAMPLE» «sk-" + strings.Repeat("x", 24) + "»", "the task-list is «eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln»",
			"postgres://ada:«hunter2»@db/app", "https://example.com:8080/a@b", "Authorization: Bearer «0123456789abcdef0123»",
			"Basic «YWRhOmh1bnRlcjI=»", "Bearer shares are Basic instruments", `password = input("Password: ")`,
			"-----BEGIN PRIVATE KEY-----«\nMIIB\n»-----END PRIVATE KEY-----",
		}},
		"cards": {FindCards, []string{
			"«4111111111111111»", "\x1b[1m«4111111111111111»", "a «4111 1111 1111 1111» 123", "ab «5555-5555-5555-4444».", "abc «3782 822463 10005»,«378282246310005»",
			"2024 «4111 1111 1111 1111»", "«6011111111111117» «2223003122003222»", "4111111111111112", "0.4111111111111111",
			"4111111111111111.5", "id4111111111111111", "41111111111111110", "1700000000000004", "4111 1111-1111 1111",
		}},
		"emails": {FindEmails, []string{
			"<«ada.l+x@mail.example.com»>.", "«josé@exämple.de», «b@example.org».", "请写信给«a@example.com»谢谢", "react@18.2.0 @ada a@b @@", "\x1b[1m«a@example.com»",
		}},
	} {
		for _, marked := range tt.texts {
			text := strings.NewReplacer("«", "", "»", "").Replace(marked)
			got, done := "", 0
			for _, m := range tt.find(text) {
				got += text[done:m.Start] + "«" + text[m.Start:m.End] + "»"
				done = m.End
			}
			got += text[done:]
			if got != marked {
				t.Errorf("%s: got %s, want %s", name, got, marked)
			}
		}
	}
}

func TestFindKeysKnowsEveryFormat(t *testing.T) {
	for _, f := range formats {
		for _, prefix := range f.prefixes {
			text := "key " + prefix + strings.Repeat("A", f.least) + " end"
			if got := replace(text, FindKeys(text)); got == text || got != Text(text) {
				t.Errorf("%s: got %q, want %q", prefix, got, Text(text))
			}
		}
	}
}

func FuzzFinders(f *testing.F) {
	f.Add("Bearer 0123456789abcdef x://a:b@c.de 4111 1111 1111 1111 eyJa.b.c")
	f.Fuzz(func(t *testing.T, text string) {
		for _, find := range []func(string) []Match{FindKeys, FindCards, FindEmails} {
			done := 0
			for _, m := range find(text) {
				if m.Start < done || m.End <= m.Start || m.End > len(text) {
					t.Fatalf("%+v is out of order or of range", m)
				}
				done = m.End
			}
		}
	})
}

func BenchmarkFindKeys(b *testing.B) {
	text := strings.Repeat("The broker began to ask for https://example.com/a on 2026-01-02, as id 17.\n", 14000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		FindKeys(text)
	}
}
