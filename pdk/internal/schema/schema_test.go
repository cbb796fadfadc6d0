package schema

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func ExampleOf() {
	type search struct {
		Query string `json:"query" description:"What to look for"`
		Limit int    `json:"limit" default:"10" max:"100"`
	}
	schema := Of[search]()
	text, _ := json.Marshal(schema)
	fmt.Println(string(text))

	var s search
	fmt.Println(schema.Decode([]byte(`{"query":"ada"}`), &s), s)
	fmt.Println(schema.Decode([]byte(`{"qeury":"ada","limit":101}`), &s))
	// Output:
	// {"type":"object","properties":{"query":{"type":"string","description":"What to look for"},"limit":{"type":"integer","default":10,"maximum":100}},"required":["query"],"additionalProperties":false}
	// <nil> {ada 10}
	// query is required; limit must be at most 100; qeury is not a known field
}

type tree struct {
	Name string `json:"name"`
	Kids []tree `json:"kids,omitempty"`
}

type base struct {
	ID   uint8 `json:"id,omitempty"`
	Mode int   `json:"mode"`
}

type everything struct {
	base
	Mode   string                 `json:"mode" enum:"a,b" default:"a"`
	Tags   []string               `json:"tags,omitempty" enum:"x,y" max:"2"`
	Name   *string                `json:"name" min:"2"`
	Scores map[string]int64       `json:"scores,omitempty"`
	Tree   *tree                  `json:"tree,omitempty"`
	When   time.Time              `json:"when,omitzero"`
	Any    any                    `json:"any,omitempty"`
	N      int                    `json:"n,omitempty,string"`
	IP     map[netip.Addr]float32 `json:"ip,omitempty"`
	Data   []byte                 `json:"data,omitempty"`
	OK     *bool                  `json:"ok,omitempty"`
	Hidden string                 `json:"-"`
}

func TestSchemas(t *testing.T) {
	for want, schema := range map[string]*Schema{
		`{"type":"string","format":"date-time"}`:       Of[time.Time](),
		`{"type":"string","contentEncoding":"base64"}`: Of[[]byte](),
		`{"type":"string"}`:                            Of[netip.Addr](),
		`{}`:                                           Of[json.RawMessage](),
		`{"type":"array","items":{"type":["integer","null"],"minimum":0}}`:                                                                              Of[[]*uint](),
		`{"type":"object","additionalProperties":{"type":"number"}}`:                                                                                    Of[map[string]float64](),
		`{"type":"object","properties":{},"additionalProperties":false}`:                                                                                Of[*struct{ hidden int }](),
		`{"type":"object","properties":{"name":{"type":"string"},"kids":{"type":"array","items":{}}},"required":["name"],"additionalProperties":false}`: Of[tree](),
		`{"type":"object","properties":{"N":{"type":"string"},"E":{"type":["string","null"],"enum":["a",null]}},"required":["N"],"additionalProperties":false}`: Of[struct {
			N int     `json:",string"`
			E *string `enum:"a"`
		}](),
	} {
		if got, err := json.Marshal(schema); string(got) != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
}

func decodings() map[string]string {
	return map[string]string{
		``:                                `{"mode":"a","name":null}`,
		`{"mode":null,"tags":null}`:       `{"mode":"a","name":null}`,
		`{"id":2.0,"mode":"b","any":[1]}`: `{"id":2,"mode":"b","name":null,"any":[1]}`,
		`{"scores":{"a":9007199254740993,"b":1e2}}`: `{"mode":"a","name":null,"scores":{"a":9007199254740993,"b":100}}`,
		`{"name":"é"}`:                   "name must have at least 2 characters",
		`{"id":-1,"mode":"c"}`:           `id must be at least 0; mode must be one of ["a","b"]`,
		`{"id":1.5}`:                     "id must be of the type integer",
		`{"id":256}`:                     "id is out of range",
		`{"tags":["x","z",null]}`:        `tags must have at most 2 items; tags[1] must be one of ["x","y"]; tags[2] must be of the type string`,
		`{"scores":{"a":"1"}}`:           "scores.a must be of the type integer",
		`{"tree":{"kids":[],"Name":""}}`: "tree.name is required; tree.Name is not a known field",
		`{"Hidden":"x"}`:                 "Hidden is not a known field",
		`{"tags":["z"],"tags":null,"n":"7","ip":{"::1":1.5},"data":"AP8=","ok":true}`:           `{"mode":"a","name":null,"n":"7","ip":{"::1":1.5},"data":"AP8=","ok":true}`,
		`{"name":"ab","tree":{"name":"a","kids":[{"name":"b"}]},"when":"2030-01-01T00:00:00Z"}`: `{"mode":"a","name":"ab","tree":{"name":"a","kids":[{"name":"b"}]},"when":"2030-01-01T00:00:00Z"}`,
		`{"data":"!"}`: "data is not valid: illegal base64 data at input byte 0",
		`[]`:           "the value must be of the type object",
		`{} {}`:        "more follows the JSON value",
	}
}

func TestDecode(t *testing.T) {
	schema := Of[everything]()
	for input, want := range decodings() {
		var v everything
		err := schema.Decode([]byte(input), &v)
		got, _ := json.Marshal(v)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%s:\n got %s\nwant %s", input, got, want)
		}
	}
}

// FuzzDecode holds that a value which passes keeps the rules.
func FuzzDecode(f *testing.F) {
	for input := range decodings() {
		f.Add(input)
	}
	f.Add(`{"tags":["z"],"tags":[]}`)
	f.Add(`{"tree":{"name":"a","kids":[]},"scores":{"a":1},"tree":{"name":"b"},"name":"x","name":null}`)
	schema := Of[everything]()
	f.Fuzz(func(t *testing.T, input string) {
		var v everything
		if schema.Decode([]byte(input), &v) != nil {
			return
		}
		if v.Mode != "a" && v.Mode != "b" || len(v.Tags) > 2 || strings.Trim(strings.Join(v.Tags, ""), "xy") != "" || v.Name != nil && len(*v.Name) < 2 {
			t.Errorf("%s passed as %+v", input, v)
		}
	})
}

func TestAMalformedTagPanics(t *testing.T) {
	defer func() {
		if text := fmt.Sprint(recover()); !strings.Contains(text, `.N: "many" is no JSON integer`) {
			t.Errorf("got %s", text)
		}
	}()
	Of[struct {
		N int `default:"many"`
	}]()
}
