package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

var parseCases = []struct {
	raw  string
	kind Kind
	code int
	id   string
}{
	{`{"jsonrpc":"2.0","id":1,"method":"ping"}`, Request, 0, "1"},
	{` {"method":"a","id":"x\"y","jsonrpc":"2.0","params":{"name":"n"}} `, Request, 0, `"x\"y"`},
	{`{"jsonrpc":"2.0","id":9007199254740993,"result":{"id":2}}`, Response, 0, "9007199254740993"},
	{`{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"m"}}`, Response, 0, "null"},
	{`{"jsonrpc":"2.0","\u006dethod":"a"}`, Notification, 0, ""},
	{`[{"jsonrpc":"2.0","method":"a"}]`, Batch, 0, ""},
	{`{"params":{"_meta":{},"name":"n","arguments":{"uri":1}},"jsonrpc":"2.0","method":"a","id":2}`, Request, 0, "2"},
	{`{"jsonrpc":"2.0","result":{ },"id":3}`, Response, 0, "3"},
	{`[ ]`, Invalid, InvalidRequest, ""},
	{``, Invalid, ParseError, ""},
	{`Server started`, Invalid, ParseError, ""},
	{`{"jsonrpc":"2.0","id":1,"method":"a"}}`, Invalid, ParseError, ""},
	{`{"jsonrpc":"2.0","id":01,"method":"a"}`, Invalid, ParseError, ""},
	{`{"jsonrpc":"2.0","id":1,"method":"a\x"}`, Invalid, ParseError, ""},
	{"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"a line\nbreak\"}", Invalid, ParseError, ""},
	{`{"level":"info","msg":"up"}`, Invalid, InvalidRequest, ""},
	{`7`, Invalid, InvalidRequest, ""},
	{`{"id":4,"method":"a"}`, Invalid, InvalidRequest, "4"},
	{`{"jsonrpc":"2.0","id":null,"method":"a"}`, Invalid, InvalidRequest, ""},
	{`{"jsonrpc":"2.0","id":{},"method":"a"}`, Invalid, InvalidRequest, ""},
	{`{"jsonrpc":"2.0","id":4,"method":5}`, Invalid, InvalidRequest, "4"},
	{`{"jsonrpc":"2.0","id":4,"method":"a","params":3}`, Invalid, InvalidRequest, "4"},
	{`{"jsonrpc":"2.0","id":4,"method":"a","method":"b"}`, Invalid, InvalidRequest, "4"},
	{`{"jsonrpc":"2.0","id":4,"result":{},"Method":"b"}`, Invalid, InvalidRequest, "4"},
	{`{"jsonrpc":"2.0","id":4,"method":"a","params":{"name":"x","Name":"y"}}`, Invalid, InvalidRequest, "4"},
	{`{"jsonrpc":"2.0","id":4,"method":"a","params":{"name":"x","n\u0061me":"y"}}`, Invalid, InvalidRequest, "4"},
}

func TestParse(t *testing.T) {
	for _, c := range parseCases {
		m := Parser{}.Parse([]byte(c.raw))
		code := 0
		if m.Err != nil {
			code = m.Err.Code
		}
		if m.Kind != c.kind || code != c.code || string(m.ID()) != c.id {
			t.Errorf("%s: got kind %d, code %d, id %s", c.raw, m.Kind, code, m.ID())
		}
	}
}

func TestEditsKeepOtherBytes(t *testing.T) {
	m := Trusted([]byte(`{ "params": {"arguments":{"n":1.0,"s":"\u0041"}, "name" : "a__b","_meta":{"a.b/c":1,"z":2}},"id":"x" ,"method":"tools/call","jsonrpc":"2.0"}`))
	m = m.WithNumber(7).WithName([]byte(`"b"`))
	if m.Name() != "b" || string(m.Meta()) != `{"a.b/c":1,"z":2}` || m.Number() != 7 {
		t.Fatalf("members after an edit: %q %s %s", m.Name(), m.Meta(), m.ID())
	}
	m = m.Without("params", "_meta", "a.b/c").With([]byte("3"), "params", "_meta", "y.z")
	want := `{ "params": {"arguments":{"n":1.0,"s":"\u0041"}, "name" : "b","_meta":{"z":2,"y.z":3}},"id":7 ,"method":"tools/call","jsonrpc":"2.0"}`
	if string(m.Bytes()) != want || m.Len() != len(want) {
		t.Errorf("got  %s\nwant %s", m.Bytes(), want)
	}
}

func TestLimitsFailOneMessageAndKeepItsID(t *testing.T) {
	const limit = 200 << 10
	sized := func(size int) string {
		const frame = `{"result":{"id":1,"t":"\"%s"},"jsonrpc":"2.0","id":42}`
		return fmt.Sprintf(frame, strings.Repeat("x", size-len(frame)+2))
	}
	nested := func(depth int) string {
		return `{"jsonrpc":"2.0","method":"m","params":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + `,"id":42}`
	}
	lines := []string{sized(limit), sized(limit + 1), sized(3 * limit), "", nested(1000), nested(1001)}
	r := NewLineReader(strings.NewReader(byteOrderMark+strings.Join(lines, "\r\n")), Parser{MaxBytes: limit, MaxDepth: 1000})
	for i, want := range []Kind{Response, Invalid, Invalid, Request, Invalid} {
		m, err := r.Next()
		if err != nil || m.Kind != want || m.Number() != 42 {
			t.Fatalf("message %d: %v, kind %d, id %s", i, err, m.Kind, m.ID())
		}
		if tooLarge := m.Err != nil && errors.Is(m.Err, ErrTooLarge); tooLarge != (i == 1 || i == 2) {
			t.Errorf("message %d: error %v", i, m.Err)
		}
	}
	if _, err := r.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("at the end: %v", err)
	}
}

func TestAMessagePastALimitKeepsOnlyAWholeID(t *testing.T) {
	const idEnd = `"id":42`
	for text, want := range map[string]string{
		`{"id":42,"params":{"a":"cut`: "42",
		`{"params":{},"id":"a,}"}`:    `"a,}"`,
		`{"id":4x,"params":{}}`:       "",
		`{"id":-,"params":{}}`:        "",
		`{"id":"\x","params":{}}`:     "",
		`{"params":{},"id":42`:        "",
		`{"a":` + strings.Repeat("1", maxSkeleton-len(`{"a":,`+idEnd)) + `,` + idEnd + `7}`: "",
	} {
		if m := (Parser{MaxBytes: 1}).Parse([]byte(text)); m.Kind != Invalid || string(m.ID()) != want {
			t.Errorf("%.40s: got the id %s, want %s", text, m.ID(), want)
		}
	}
}

func readEvents(r io.Reader, p Parser) (events []string) {
	for reader := NewEventReader(r, p); ; {
		event, err := reader.Next()
		if err != nil {
			return events
		}
		var data []byte
		if event.Data != nil {
			data = event.Data.Bytes()
		}
		events = append(events, fmt.Sprintf("%s|%s|%v|%s", event.Type, event.ID, event.Retry, data))
	}
}

const eventStream = byteOrderMark + "event: endpoint\r\ndata: /post?s=1\r\n\r\n: comment\n\nid: 7\nretry: 500\ndata:\n\n" +
	"data: {\"jsonrpc\":\"2.0\",\rdata:\"method\":\"m\"}\r\rdata: cut short\n"

func TestEventReader(t *testing.T) {
	want := []string{"endpoint||0s|/post?s=1", "message|7|500ms|", "message|7|0s|{\"jsonrpc\":\"2.0\",\n\"method\":\"m\"}"}
	if got := readEvents(strings.NewReader(eventStream), Parser{}); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %q", got)
	}
}

func TestOutboxKeepsOrderAndItsLimit(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	outbox, sent := NewOutbox(w), int64(0)
	for ; ; sent++ {
		text := Quote(strings.Repeat("x", int(sent%5)*10000))
		err := outbox.Send(Trusted(fmt.Appendf(nil, "{\"jsonrpc\":\"2.0\",\r\n\"id\":0,\"result\":%s}", text)).WithNumber(sent+1), 1<<20)
		if errors.Is(err, ErrFull) {
			break
		}
		if err != nil || sent > 1000 {
			t.Fatalf("after %d messages: %v", sent, err)
		}
	}
	_ = r.SetReadDeadline(time.Now().Add(time.Minute))
	lines := NewLineReader(r, Parser{})
	for id := range sent {
		if m, err := lines.Next(); err != nil || m.Number() != id+1 {
			t.Fatalf("message %d: %v", id+1, err)
		}
	}
	if err := errors.Join(outbox.Wait(0), w.Close()); err != nil {
		t.Error(err)
	}
}

func TestOutboxJoinsTheLinesOfManySenders(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	const senders, each = 8, 500
	text := func(n int64) []byte { return Quote(strings.Repeat(fmt.Sprint(n), int(n%97*n%3000))) }
	outbox := NewOutbox(w)
	for sender := range int64(senders) {
		go func() {
			for i := range int64(each) {
				n, send := sender*each+i, outbox.SendSoon
				if i%3 == 0 {
					send = outbox.Send
				}
				if err := send(NewResult(nil, text(n)).WithNumber(n), 0); err != nil {
					t.Error(err)
				}
			}
		}()
	}
	_ = r.SetReadDeadline(time.Now().Add(time.Minute))
	var next [senders]int64
	for lines, read := NewLineReader(r, Parser{}), 0; read < senders*each; read++ {
		m, err := lines.Next()
		if err != nil {
			t.Fatal(err)
		}
		n := m.Number()
		if n%each != next[n/each] || string(m.Result()) != string(text(n)) {
			t.Fatalf("after %d lines: %.80s", read, m.Bytes())
		}
		next[n/each]++
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range parseCases {
		f.Add([]byte(c.raw))
	}
	for _, params := range []string{`"_meta":{}`, ` "_meta" : 1 , "name":"a"`, `"name":"a" , "\u005fmeta":"\"" `, `"task":{},"_meta":[],"uri":1`} {
		f.Add([]byte(`{"params":{` + params + `},"jsonrpc":"2.0","id":1,"method":"m"}`))
	}
	f.Add([]byte(`{"result":{ },"jsonrpc":"2.0","id":1}`))
	f.Add([]byte(`{"result":{"isError":true},"jsonrpc":"2.0","id":1}`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		m := Parser{MaxDepth: 10000}.Parse(raw)
		if syntax := m.Err != nil && m.Err.Code == ParseError; syntax == json.Valid(raw) && len(raw) < 10000 {
			t.Fatalf("encoding/json disagrees with: %v", m.Err)
		}
		lenient := Trusted(raw)
		for _, bad := range []*Message{m, lenient, Parser{MaxBytes: 1}.Parse(raw), Parser{MaxDepth: 1}.Parse(raw)} {
			if bad.Kind == Invalid && !json.Valid(NewError(bad.ID(), bad.Err).Bytes()) {
				t.Fatalf("the refusal has the id %s", bad.ID())
			}
		}
		if m.Kind != Request && m.Kind != Response {
			return
		}
		if lenient.spans != m.spans {
			t.Fatalf("the lenient scan finds other members")
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal(m.WithNumber(5).Bytes(), &members); err != nil || string(members["id"]) != "5" ||
			!bytes.Equal(members["params"], m.Params()) || !bytes.Equal(members["result"], m.Result()) {
			t.Fatalf("after a new id: %v, %s", err, members)
		}
		checkName(t, m)
		checkParams(t, m)
		if IsObject(m.Result()) && !m.HasResultType() {
			extended := m.WithNumber(5).Extended([]byte(`{"resultType":"added"}`))
			if !json.Valid(extended.Bytes()) || extended.Number() != 5 || extended.ResultType() != "added" || Trusted(extended.raw).spans != extended.spans {
				t.Fatalf("extended to %s", extended.Bytes())
			}
		}
		if skimmed := (Parser{MaxBytes: 1}).Parse(raw); len(raw) < 500 && m.Kind == Request && !bytes.Equal(skimmed.ID(), m.ID()) {
			t.Fatalf("skimmed the id %s", skimmed.ID())
		}
	})
}

// checkName holds that a server which matches members as loosely as encoding/json
// does finds the name that the broker routes on, also after it is replaced.
func checkName(t *testing.T, m *Message) {
	if m.Kind != Request || m.at(atName) == nil {
		return
	}
	for _, name := range [][]byte{m.at(atName), Quote(""), Quote(strings.Repeat("n", shortSize))} {
		renamed := m.WithName(name)
		var loose struct {
			Params struct{ Name json.RawMessage }
		}
		if err := json.Unmarshal(renamed.Bytes(), &loose); err != nil || !bytes.Equal(loose.Params.Name, name) {
			t.Fatalf("the name %s is read as %s: %v", name, loose.Params.Name, err)
		}
		if Trusted(renamed.Bytes()).spans != renamed.spans {
			t.Fatalf("the name %s displaces other members", name)
		}
	}
}

// checkParams holds the shortcuts that use a request's spans to what encoding/json finds.
func checkParams(t *testing.T, m *Message) {
	var want, got map[string]json.RawMessage
	if m.Kind != Request || json.Unmarshal(m.Params(), &want) != nil {
		return
	}
	if (m.OtherParam("task") != nil) != (want["task"] != nil) {
		t.Fatalf("found the task %s in %s", m.OtherParam("task"), m.Params())
	}
	if m.Meta() == nil {
		return
	}
	delete(want, "_meta")
	without := m.WithoutMeta()
	err := json.Unmarshal(without.Params(), &got)
	if err != nil || !reflect.DeepEqual(got, want) || Trusted(without.raw).spans != without.spans {
		t.Fatalf("without its _meta: %s, %v", without.Bytes(), err)
	}
}

func FuzzEventReader(f *testing.F) {
	f.Add(eventStream)
	f.Fuzz(func(t *testing.T, stream string) {
		whole := readEvents(strings.NewReader(stream), Parser{MaxBytes: 64})
		trickled := readEvents(iotest.OneByteReader(strings.NewReader(stream)), Parser{MaxBytes: 64})
		if fmt.Sprint(whole) != fmt.Sprint(trickled) {
			t.Fatalf("at once %q, byte by byte %q", whole, trickled)
		}
	})
}

func FuzzLineReader(f *testing.F) {
	f.Add("banner\r\n\n" + parseCases[0].raw)
	f.Fuzz(func(t *testing.T, stream string) {
		r := NewLineReader(strings.NewReader(stream+"\n"+parseCases[0].raw), Parser{MaxBytes: 64})
		var last *Message
		for m, err := r.Next(); err == nil; m, err = r.Next() {
			last = m
		}
		if last.Method != "ping" {
			t.Fatalf("the last line was lost: %s", last.Bytes())
		}
	})
}

func BenchmarkParse(b *testing.B) {
	source := Quote(strings.Repeat("\tif name == \"main\" { return load(name) } // the usual case\n", 1<<20/60))
	for name, raw := range map[string][]byte{
		"call":  []byte(`{"jsonrpc":"2.0","id":12,"method":"tools/call","params":{"name":"files__read","arguments":{"path":"/tmp/notes.txt"}}}`),
		"large": NewResult([]byte("1"), Object("text", source)).Bytes(),
	} {
		for _, lenient := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/lenient=%t", name, lenient), func(b *testing.B) {
				b.SetBytes(int64(len(raw)))
				for b.Loop() {
					Parser{Lenient: lenient}.Parse(raw)
				}
			})
		}
	}
}

// As an index, a name from outside would fill an array up to it.
func TestSetTakesNamesAsTheyAre(t *testing.T) {
	for _, c := range []struct{ raw, name, want string }{
		{`{}`, "3", `{"a":{"3":true}}`},
		{`{}`, "-1", `{"a":{"-1":true}}`},
		{`{"a":{"b":0}}`, ":b", `{"a":{"b":0,":b":true}}`},
		{`{"a":[0,0]}`, "1", `{"a":[0,true]}`},
		{`{"a":[0,0]}`, "5", `{"a":[0,0]}`},
	} {
		if got := Set([]byte(c.raw), []byte("true"), "a", c.name); string(got) != c.want {
			t.Errorf("%s in %s: got %s, want %s", c.name, c.raw, got, c.want)
		}
	}
}

func TestCheckNames(t *testing.T) {
	for params, clear := range map[string]bool{
		`{"name":"a","arguments":{"name":1,"Name":2}}`: true,
		`{"n\u0061me":"a","_Meta":{}}`:                 true,
		`{"name":"a","name":"b"}`:                      false,
		`{"name":"a","n\u0061me":"b"}`:                 false,
		`{"name":"a","Arguments":{}}`:                  false,
		`{"name":"a","URI":"b"}`:                       false,
	} {
		m := Trusted([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + "}"))
		if err := m.WithNumber(2).CheckNames(); (err == nil && m.Kind == Request) != clear {
			t.Errorf("%s: got %v", params, err)
		}
	}
}
