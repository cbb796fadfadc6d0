package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// repliesIn returns the ids of what seem to be replies, with "none" for one that has none.
func repliesIn(text string) (ids []string) {
	var o Outliner
	for line := range strings.Lines(text) {
		for _, found := range o.Line([]byte(strings.TrimSpace(line))) {
			if found.Reply && found.ID == nil {
				ids = append(ids, "none")
			} else if found.Reply {
				ids = append(ids, string(found.ID))
			}
		}
	}
	return slices.Compact(ids)
}

func TestOutlinerFindsTheRepliesInGarbledOutput(t *testing.T) {
	for text, want := range map[string]string{
		`{"jsonrpc":"2.0","id":7,"result":{"x":NaN,"id":8}}`:                                  "7",
		`{"result":{"id":8,},"jsonrpc":"2.0","id":"7"}`:                                       `"7"`,
		`{'jsonrpc': '2.0', 'id': 7, 'result': {'ok': True}}`:                                 "7",
		`{ jsonrpc: '2.0', id: 7, result: {} }`:                                               "7",
		`working...{"jsonrpc":"2.0","id":7,"result":{}}`:                                      "7",
		`{"jsonrpc":"2.0","id":7,"result":{}}{"id":8,"error":{}}`:                             "7 8",
		`{"jsonrpc":"2.0","id":7,"result":{"text":"cut sh`:                                    "7",
		`{"jsonrpc":"2.0","id":7}`:                                                            "7",
		`{"jsonrpc":"2.0","id":7x,"result":{}}`:                                               "none",
		`{"jsonrpc":"2.0","error":{"code":-32700,}}`:                                          "none",
		"{\n \"jsonrpc\": \"2.0\",\n \"id\": 7,\n \"result\": {\n  \"id\": 8\n }\n}":          "7",
		"config { \"open\n" + `{"jsonrpc":"2.0","id":7,"result":NaN}`:                         "7",
		"{\n \"jsonrpc\": \"2.0\",\n \"id\": 7,\n \"method\": \"ping\"\n}":                    "",
		`{"level":"info","id":7,"result":"ok"}`:                                               "",
		`{"msg":"sent {'jsonrpc': '2.0', 'id': 7, 'result': {}}, \"id\":7,\"result\":1 too"}`: "",
		`got {"jsonrpc":"2.0","id":7,"method":"ping"}`:                                        "",
	} {
		if got := strings.Join(repliesIn(text), " "); got != want {
			t.Errorf("in %s: got %q, want %q", text, got, want)
		}
	}
}

func TestNumberTakesOtherSpellings(t *testing.T) {
	for id, want := range map[string]int64{`7`: 7, `"7"`: 7, `7.0`: 7, `0.7e1`: 7, `7.5`: 0, `"x"`: 0, `null`: 0, ``: 0, `"Inf"`: 0, `1e300`: 0} {
		if got := Number([]byte(id)); got != want {
			t.Errorf("%s: got %d, want %d", id, got, want)
		}
	}
}

func FuzzOutliner(f *testing.F) {
	f.Add([]byte("x{\"jsonrpc\":\"2.0\",\n'id':1,\"result\":[}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var o Outliner
		for line := range bytes.Lines(text) {
			for _, found := range o.Line(line) {
				if found.Reply && found.Request || len(found.ID) > maxSkeleton || found.ID != nil && !json.Valid(found.ID) {
					t.Fatalf("got %+v", found)
				}
			}
		}
	})
}
