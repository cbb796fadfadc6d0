//go:build unix

package dashboard_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

const searchSchema = `{"type":"object","required":["query"],
	"$defs":{"order":{"enum":["newest","oldest"]},"filter":{"type":"object","required":["field"],"properties":{
		"field":{"type":"string","pattern":"^[a-z]+$"},"not":{"$ref":"#/$defs/filter"}}}},
	"properties":{"query":{"type":"string","description":"Words to look for.","pattern":"^([^!]+)+$"},"after":{"anyOf":[{"type":"integer"},{"type":"null"}]},
	"weight":{"type":"number","minimum":0,"maximum":1},"order":{"$ref":"#/$defs/order"},"exact":{"type":"boolean","default":false},
	"filters":{"type":"array","items":{"$ref":"#/$defs/filter"}},"limit":{"oneOf":[{"type":"integer"},{"type":"string"}]},
	"labels":{"type":"object","additionalProperties":{"type":"string"}},"extra":{}}}`

const hostileSVG = `<svg xmlns="http://www.w3.org/2000/svg" width="120" height="40" onload="top.injected=1">` +
	`<script>top.injected=1</script><rect width="120" height="40" fill="teal"/></svg>`

// silence is a WAV file.
const silence = "RIFF\x2c\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x40\x1f\x00\x00\x01\x00\x08\x00data\x08\x00\x00\x00\x80\x80\x80\x80\x80\x80\x80\x80"

func defineNotes(up *mcptest.Upstream) {
	echo := func(c *mcptest.Call) { c.Text("got " + c.Get("params.arguments").Raw) }
	up.Define(fmt.Sprintf(`{"name":"search","title":"Search notes","description":%s,"inputSchema":%s}`,
		mcptest.JSON("Finds notes. "+markup), strings.Join(strings.Fields(searchSchema), " ")), echo)
	up.Define(`{"name":"plain","description":"Its own words.","inputSchema":{"type":"object"}}`, echo)
	encode := base64.StdEncoding.EncodeToString
	up.Tool("media", mcptest.Result(mcptest.JSON(mcptest.Object{
		"content": []mcptest.Object{
			{"type": "text", "text": markup},
			{"type": "image", "mimeType": "image/svg+xml", "data": encode([]byte(hostileSVG))},
			{"type": "audio", "mimeType": "audio/wav", "data": encode([]byte(silence))},
			{"type": "resource", "resource": mcptest.Object{"uri": "test://logo", "mimeType": "image/svg+xml", "text": hostileSVG}},
			{"type": "resource", "resource": mcptest.Object{"uri": "test://note", "mimeType": "text/plain", "blob": encode([]byte("Tromsø by night"))}},
			{"type": "resource_link", "name": "An item", "uri": "test://item/7"},
			{"type": "resource_link", "name": "A trap", "uri": "javascript:window.injected=1"},
		},
		"structuredContent": mcptest.Object{"rows": []mcptest.Object{{"city": "Oslo", "people": 709037}, {"city": "Bergen", "people": 291940}}},
	})))
	up.Define(`{"name":"refuse","inputSchema":{"type":"object","required":["mode"],"properties":{"mode":{"type":"string","default":"fast"}}}}`,
		func(c *mcptest.Call) {
			c.Error(`{"code":7,"message":"No.","data":` + c.Get("params.arguments").Raw + `}`)
		})
	up.Tool("import", func(c *mcptest.Call) {
		c.Notify("notifications/progress", `{"progressToken":`+c.Get("params._meta.progressToken").Raw+`,"progress":1,"total":4,"message":"Reading"}`)
		answer := c.Ask("elicitation/create", `{"message":"Into which folder?","requestedSchema":{"type":"object","required":["folder"],`+
			`"properties":{"folder":{"type":"string"},"copies":{"type":"integer","default":2}}}}`)
		if answer != nil {
			c.Text(answer.Get("result").Raw)
		}
	})
	up.Tool("save", func(c *mcptest.Call) {
		if c.Argument("path").Str == "/full" {
			c.Result(`{"isError":true,"content":[{"type":"text","text":` + mcptest.JSON("the disk is full "+markup) + `}]}`)
			return
		}
		echo(c)
	})
	for i := range 28 {
		up.Tool(fmt.Sprintf("usual%02d", i), mcptest.Text("done"))
	}
}

func warehouse(t *testing.T) *mcptest.Upstream {
	up, tools := mcptest.NewUpstream(t), make([]string, 2000)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"t%04d","description":"Opens bay %[1]d.","inputSchema":{"type":"object"}}`, i)
	}
	up.Handle("tools/list", mcptest.Result(`{"tools":[`+strings.Join(tools, ",")+`]}`))
	return up
}

// callsOf returns the arguments of each call of a tool that has reached a server.
func callsOf(up *mcptest.Upstream, tool string) (arguments []string) {
	for _, m := range up.Received("tools/call") {
		if m.Get("params.name").Str == tool {
			arguments = append(arguments, m.Get("params.arguments").Raw)
		}
	}
	return arguments
}

func (s scene) openItem(list, server, name string) {
	s.t.Helper()
	s.open(fmt.Sprintf("catalog?list=%s&server=%s.default&from=%[2]s.default&item=%s", list, server, name))
	s.shows(".detail form")
}

func (s scene) submit() {
	s.t.Helper()
	s.click("form [type=submit]")
}

func (s scene) search() {
	s.open("catalog?server=warehouse.default")
	s.shows(".pager", "1–50 of 2,000")
	s.click(".pager a", "Next")
	s.shows(".pager", "51–100")
	s.counts("a.item", 50)
	s.fill("q", "t187") // a word that is still being typed
	s.counts("a.item", 10)

	s.choose(field("server"), "All servers")
	s.fill("q", "add two numbers")
	s.click("li:first-child > [data-item=get-sum]", "Get Sum Tool")
	s.keys(field("/a"), ".5"+kb.Tab+"2"+kb.Enter)
	s.shows(".outcome", "0.5 and 2 is 2.5")
	s.seen("catalog")

	// The URL has the search and the chosen item.
	s.reload()
	s.shows(".detail h2", "Get Sum Tool")
	s.await(`%s.value === "add two numbers"`, find(field("q")))
	s.click(".tabs a", "Prompts")
	s.lacks(".detail")
	s.back()
	s.shows(".detail h2", "Get Sum Tool")

	s.open("catalog?q=shop")
	s.choose(field("project"), s.project)
	s.click("[data-item=count]", "shop")
	s.submit()
	s.shows(".outcome pre", "1")
	s.submit()
	s.shows(".outcome pre", "2") // its session lasts
}

func (s scene) form() {
	s.openItem("tools", "notes", "search")
	s.shows(".detail .prose", "Finds notes. "+markup)
	s.fill("/query", strings.Repeat("a", 60)+"!") // its pattern would take years to refuse this
	s.fill("/query", "<b>hi")
	s.fill("/after", "9007199254740993")
	s.fill("/weight", "1.5")
	s.choose(field("/order"), "oldest")
	s.choose(field("/exact"), "true")
	s.click("[aria-label='Add item: filters']")
	s.fill("/filters/0/field", "Title")
	s.click("[aria-label='Set: not']")
	s.choose("[aria-label='Kind of limit']", "string")
	s.fill("/limit", "7")
	s.click("[aria-label='Add entry: labels']")
	s.fill("/labels/0:name", "__proto__")
	s.fill("/labels/0", "v")
	s.fill("/extra", "[1,")
	s.submit()
	for _, fault := range []string{"at most 1", "must match ^[a-z]+$", "This is required", "not valid JSON"} {
		s.shows(".fault", fault)
	}
	s.await(`document.activeElement.name === "/weight"`)
	s.seen("form")
	s.fill("/weight", ".5")
	s.fill("/filters/0/field", "title")
	s.fill("/filters/0/not/field", "body")
	s.fill("/extra", "[1.0]")
	s.doubleClick(find(".outcome", "got "), "form [type=submit]")
	const sent = `{"query":"<b>hi","after":9007199254740993,"weight":0.5,"order":"oldest","exact":true,` +
		`"filters":[{"field":"title","not":{"field":"body"}}],"limit":"7","labels":{"__proto__":"v"},"extra":[1.0]}`

	// What is edited as JSON comes back to the fields, with what they have no place for.
	const edited = `{"query":"new","after":9007199254740995,"unlisted":true}`
	s.click(field("as-json"))
	s.await(`%s?.value.includes('"after": 9007199254740993')`, find(field("json")))
	s.fill("json", "{")
	s.click(field("as-json"))
	s.shows("form [role=alert]", "not valid JSON")
	s.fill("json", edited)
	s.click(field("as-json"))
	s.await(`%s?.value === "new"`, find(field("/query")))
	s.submit()
	s.shows(".outcome", edited)
	if got := callsOf(s.notes, "search"); !slices.Equal(got, []string{sent, edited}) {
		s.t.Errorf("the server got %q", got)
	}
}

func (s scene) writeFile() {
	path := filepath.Join(s.files, "new.txt")
	holds := func(want string) {
		s.t.Helper()
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			s.t.Errorf("the file holds %q, want %q (%v)", got, want, err)
		}
	}
	s.openItem("tools", "files", "write_file")
	s.keys(field("/content"), "one"+kb.Enter+"two")
	s.fill("/path", path)
	s.keys(field("/path"), kb.Enter)
	s.shows(".outcome", "Successfully wrote")
	holds("one\ntwo")

	s.fill("/content", "")
	s.submit()
	s.shows(".fault", "This is required")
	holds("one\ntwo")
	s.click(field("/content:empty"))
	s.submit()
	mcptest.Eventually(s.t, "the file is emptied on purpose", func() bool {
		info, err := os.Stat(path)
		return err == nil && info.Size() == 0
	})
}

func (s scene) results() {
	s.openItem("tools", "notes", "media")
	s.submit()
	s.shows(".outcome pre", markup)
	s.await(`[...document.querySelectorAll(".outcome img")].filter(image => image.naturalWidth === 120).length === 2`)
	s.await(`document.querySelector(".outcome audio").duration > 0`)
	s.shows(".outcome pre", "Tromsø by night")
	s.shows(".outcome tbody tr", "Bergen", "291940")
	s.shows(".resource-link code", "javascript:")
	s.lacks("a[href^=javascript]")
	s.seen("results")
	s.click("[aria-label='Read test://item/7']")
	s.shows(".detail h2", "test://item/7")
	s.submit()
	s.shows(".outcome", "ok", "test://item/7")

	// A required field starts with its default, and an error has its data.
	s.openItem("tools", "notes", "refuse")
	s.submit()
	s.shows(".outcome", "failed", "No. (code 7)", `"mode": "fast"`)

	s.open("catalog?list=resourceTemplates&server=notes.default")
	s.click("[data-item='test://item/{id}']")
	s.keys(field("/id"), "a/b"+kb.Enter)
	s.shows(".outcome code", "test://item/a%2Fb")

	s.openItem("prompts", "everything", "args-prompt")
	s.keys(field("/city"), "Oslo"+kb.Enter)
	s.shows(".outcome", "user", "Oslo")
	s.click(".tabs a", "Resources")
	s.click("a.item", "architecture")
	s.submit()
	s.shows(".outcome pre", "Architecture")
}

func (s scene) runningCall() {
	s.openItem("tools", "notes", "sleep")
	s.submit()
	s.notes.AwaitFunc("the call", func(m *mcptest.Message) bool {
		return m.Get("params.name").Str == "sleep" && m.Get("params.arguments").Raw == "{}"
	})

	// A question is put while another call runs on the same session.
	s.click("[data-item=import]")
	s.shows(".detail h2", "import")
	s.submit()
	s.shows(".outcome", "running", "1 of 4", "Reading", "Into which folder?")
	s.fill("/folder", "archive")
	s.seen("running")

	s.click(".running a", "Runs", "sleep")
	s.shows(".detail h2", "sleep")
	s.click(".outcome button", "Cancel")
	s.shows(".outcome .badge", "cancelled")
	s.notes.Await("notifications/cancelled")
	mcptest.Eventually(s.t, "the record of a call that is no failure", func() bool {
		return strings.Contains(s.setup.Run("calls", "--tool", "sleep").OK(), " cancelled ")
	})
	if failed := s.setup.Run("calls", "--tool", "sleep", "--failed").OK(); strings.Contains(failed, "sleep") {
		s.t.Errorf("it counts as a failure:\n%s", failed)
	}
	s.click(".running a", "Asks", "import")
	s.keys(field("/folder"), kb.Enter)
	s.shows(".outcome pre", `"folder": "archive"`, `"copies": 2`)

	// So is one after a call that was cancelled, and that the server has not answered.
	s.reload()
	s.submit()
	s.click(".asks button", "Decline")
	s.shows(".outcome pre", "decline")

	// A server of the modern revision asks in another way.
	s.open("catalog?from=shop.default&item=ask&project=" + s.project)
	s.click(field("as-json"))
	s.fill("json", `{"method":"sampling/createMessage","params":{"maxTokens":9,"messages":[{"role":"user","content":{"type":"text","text":"Say hi."}}]}}`)
	s.submit()
	s.shows(".asks", "Say hi.")
	s.fill("/text", "Hi there.")
	s.click(".asks [type=submit]")
	s.shows(".outcome", "ok", "Hi there.")
}

func (s scene) overrides() {
	client := s.client()
	s.openItem("tools", "notes", "plain")
	s.click("button", "Rename or describe")
	s.fill("/name", "simple")
	s.fill("/description", "Better words.")
	s.click("dialog [type=submit]")
	s.shows(".detail", "notes__simple", "Better words.")
	s.lacks("dialog")
	mcptest.Contains(s.t, client.Call("notes__simple", "{}").Text(), "got")

	s.visit("calls")
	s.fill("tool", "notes__simple")
	s.await(`location.hash.includes("simple") && %s`, find("[aria-busy=false] a.call", "plain"))
	s.openItem("tools", "notes", "plain")

	s.click("button", "Hide")
	s.shows(".detail .notice", "hidden")
	client.Call("notes__simple", "{}").Fails(0)
	s.click("button", "Offer it again")
	s.shows(".detail form")
	client.Call("notes__simple", "{}").OK()
}
