package redact

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestShortenKeepsEveryKey(t *testing.T) {
	const limit = 16 << 10
	medium := strings.Repeat("m", 3000)
	for _, unit := range []string{"x", "é", `\n`, `\\`, `\"`, `\u00e9`, `\ud83d\ude00`} {
		src := fmt.Sprintf(`{"content": "%s", "more": ["%[1]s"], "note": "%s", "path": "/tmp/a.txt", "n": 9007199254740993}`, strings.Repeat(unit, 1<<20), medium)
		out := Shorten([]byte(src), limit)
		got := gjson.ParseBytes(out)
		if len(out) > limit || len(out) < limit-64 || !json.Valid(out) {
			t.Fatalf("%s: %d bytes, valid: %v", unit, len(out), json.Valid(out))
		}
		if got.Get("path").Str != "/tmp/a.txt" || got.Get("n").Raw != "9007199254740993" || got.Get("note").Str != medium {
			t.Errorf("%s: a short value has changed", unit)
		}
		kept, isCut := strings.CutSuffix(got.Get("content").Str, "…")
		if !isCut || !strings.HasPrefix(gjson.Get(src, "content").Str, kept) {
			t.Errorf("%s: the content is not the start of the original", unit)
		}
	}
}

func TestShortenDropsElementsBeforeKeys(t *testing.T) {
	src := `{"rows":[` + strings.Repeat(`{"a":"]"},`, 10000) + `1],"table":"t"}`
	want := `{"rows":[` + strings.Repeat(`{"a":"]"},`, 10) + `"…"],"table":"t"}`
	if got := Shorten([]byte(src), 500); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestAShortenedStringHidesTheStartOfACredential(t *testing.T) {
	src := Shorten([]byte(`{"a":"see postgres://user:`+strings.Repeat("p", 500)+`@db","b":1}`), 100)
	r := JSON{MaxDepth: 4, Shortened: true}
	if got, whole := r.Append(nil, src); !whole || string(got) != `{"a":"see postgres://user:[redacted]…","b":1}` {
		t.Errorf("got %s", got)
	}
}

func FuzzShorten(f *testing.F) {
	f.Add([]byte(`{"a":["`+strings.Repeat(`é\ud83d\ude00\\`, 20)+`",1,{"b":null}],"c":"d"}`), uint8(90))
	f.Add([]byte(`[[[[1,2,3],"\ud800"]]]`), uint8(8))
	f.Fuzz(func(t *testing.T, src []byte, size uint8) {
		limit := int(size) + len("null")
		out := Shorten(src, limit)
		if len(out) > limit || json.Valid(src) && !json.Valid(out) || len(src) <= limit && !bytes.Equal(out, src) {
			t.Errorf("got %q", out)
		}
		(&JSON{Known: func([]byte, bool) []Match { return nil }}).HoldsKnown(src)
	})
}
