package approval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/wfmcp/wfmcp/internal/core/broker"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
)

// maxIndented is the most that is laid out over lines, which can multiply deep JSON's size.
const maxIndented = 16 << 10

// A Request is a call as the person who decides on it is shown it.
type Request struct {
	ID string `json:"id"`
	// Call is the id of the call's record.
	Call       string          `json:"call_id"`
	Of         config.Approval `json:"of"`
	Principal  string          `json:"principal"`
	Connection string          `json:"connection_id"`
	// Workspace is the folder of the caller's client, if it has one.
	Workspace string `json:"workspace,omitempty"`
	Method    string `json:"method"`
	// Name is the server's own for the tool or prompt, or a resource's URI.
	Name string `json:"name,omitempty"`
	// Arguments are those that will be sent, or for another method, its params. Only the
	// operator's credentials in fixed and default arguments are masked.
	Arguments json.RawMessage `json:"arguments"`
	Reasons   []string        `json:"reasons,omitempty"`
	Created   time.Time       `json:"created"`
	Expires   time.Time       `json:"expires"`
	// Text is all of the above for a person to read, with nothing rounded or invisible. List sets it.
	Text string `json:"text,omitempty"`

	// connectionKey is for the log, where it tells projects' servers of one id apart.
	connectionKey string
}

func (s *Service) describe(call *broker.Call) (Request, error) {
	m, now := call.Message, s.options.Store.Now()
	r := Request{
		ID: call.Approval.ID, Call: call.ID(), Of: call.Approval.Of, Reasons: call.Approval.Reasons, Principal: call.Client.Principal.Name,
		Connection: call.Source.ID, Method: m.Method, Name: call.Local, Arguments: m.Params(),
		Created: now, Expires: now.Add(s.options.Timeout), connectionKey: call.Source.Key(),
	}
	if env := call.Client.Environment; env != nil {
		r.Workspace = env.Workspace
	}
	if m.Method == protocol.CallTool || m.Method == protocol.GetPrompt {
		r.Arguments = m.Arguments()
	}
	if r.Arguments == nil {
		r.Arguments = protocol.Empty()
	}
	// The person and the server might each read another of two members with one name.
	if !jsontext.Value(r.Arguments).IsValid() {
		return r, errors.New("its arguments have a member twice, or text that is not valid Unicode")
	}
	if call.Item != nil && call.Item.Settings != nil {
		r.Arguments = s.maskCredentials(r.Arguments, call.Item.Settings)
	}
	return r, nil
}

// maskCredentials leaves alone what the caller gave, so that nothing can be hidden behind a mask.
func (s *Service) maskCredentials(arguments []byte, settings *config.ToolSettings) []byte {
	masked, _ := wire.MapMembers(arguments, func(name string, value []byte) []byte {
		if !bytes.Equal(value, settings.Fixed[name]) && !bytes.Equal(value, settings.Defaults[name]) {
			return value
		}
		return s.scrubStrings(value)
	})
	return masked
}

func (s *Service) scrubStrings(value []byte) []byte {
	switch {
	case wire.IsString(value):
		return wire.Quote(s.options.Scrub(wire.String(value)))
	case wire.IsObject(value):
		value, _ = wire.MapMembers(value, func(_ string, member []byte) []byte { return s.scrubStrings(member) })
	default:
		value, _ = wire.Map(value, s.scrubStrings)
	}
	return value
}

// text returns the call as text for a person. Nothing in it is cut short or invisible.
func (r Request) text() string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%s: %s\n", label, visible(value))
		}
	}
	line("Server", r.Connection)
	if r.Method == protocol.CallTool {
		line("Tool", r.Name)
	} else {
		line("Method", r.Method)
		line("Name", r.Name)
	}
	line("Caller", r.Principal)
	line("Folder", r.Workspace)
	for _, reason := range r.Reasons {
		line("Reason", reason)
	}
	arguments := jsontext.Value(slices.Clone(r.Arguments))
	_ = arguments.Compact() // they were checked to be valid
	if len(arguments) <= maxIndented {
		_ = arguments.Indent(jsontext.WithIndent("  "))
	}
	text.WriteString("Arguments:")
	separator := " "
	for part := range strings.SplitSeq(string(arguments), "\n") {
		text.WriteString(separator + visible(part))
		separator = "\n"
	}
	return text.String()
}

// visible writes as JSON escapes the characters that show as nothing, or move other text.
func visible(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			shown.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&shown, `\u%04x`, unit)
		}
	}
	return shown.String()
}
