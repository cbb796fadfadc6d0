// Package calls keeps one record of every call.
//
// Adding a record copies its fields into a buffer. A few times a second the buffer
// is stored in batches, each compressed and encrypted once. The credentials that the
// broker knows are removed before that. All others are removed when a record is
// shown, so that a call which held one can still be replayed.
package calls

import (
	"encoding/json"
	"time"
)

// MaxPayload is the most bytes that a record keeps of its arguments, its failure's
// text and its result.
const MaxPayload = 16 << 10

// A Level says how much of a call is recorded.
type Level string

// The levels. Each keeps what the one before it does.
const (
	Off       Level = "off"
	Metadata  Level = "metadata"
	Arguments Level = "arguments" // and a failure's text
	Full      Level = "full"      // and the result
)

// KeepsPayloads reports whether arguments and a server's errors are kept.
func (l Level) KeepsPayloads() bool { return l != Off && l != Metadata }

// The outcomes that are failures. The others are "ok", "input_required", "task" and Cancelled.
const (
	// Refused is the outcome of a call that the broker did not pass on.
	Refused = "refused"
	// Failed is that of a call that gave no result.
	Failed = "failed"
	// ErrorResult is that of a result with isError.
	ErrorResult = "error"
)

// Cancelled is the outcome of a call that its caller gave up before it had a result.
const Cancelled = "cancelled"

func isFailure(outcome string) bool {
	return outcome == Refused || outcome == Failed || outcome == ErrorResult
}

// A Record says what became of one call.
type Record struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time" jsonschema:"when the call ended"`

	Principal string `json:"principal,omitempty"`
	Client    string `json:"client,omitempty" jsonschema:"the name that the client gave itself"`
	Address   string `json:"address,omitempty" jsonschema:"where a client over HTTP was"`
	Project   string `json:"project,omitempty"`
	Run       string `json:"run,omitempty" jsonschema:"the workflow run that made the call"`
	ReplayOf  string `json:"replay_of,omitempty"`

	Method     string `json:"method"`
	Connection string `json:"connection_id,omitempty"`
	Name       string `json:"name,omitempty" jsonschema:"the server's own name for the tool, prompt or resource; without a connection, the name that was asked for"`

	Outcome string `json:"outcome" jsonschema:"ok, input_required, task or cancelled; or for a failure refused, failed or error"`
	Failed  bool   `json:"failed"`
	Error   string `json:"error,omitempty"`

	Arguments    json.RawMessage `json:"arguments,omitempty"`
	ArgumentsCut bool            `json:"arguments_cut,omitempty"`
	Result       json.RawMessage `json:"result,omitempty"`
	ResultCut    bool            `json:"result_cut,omitempty"`

	RequestBytes  int     `json:"request_bytes"`
	ResponseBytes int     `json:"response_bytes"`
	DurationMS    float64 `json:"duration_ms"`

	Verdicts []Verdict `json:"verdicts,omitempty"`
	Approver string    `json:"approver,omitempty"`
	// NoReplay is empty for a call that can be replayed.
	NoReplay string `json:"not_replayable,omitempty" jsonschema:"why the call cannot be sent again"`

	// The rest is never shown.

	// Rights tells apart the holders of one principal's name, and their profiles.
	Rights Rights `json:"-"`
	// Dir is the client's working folder, and Config the store's name for the broker's config.
	Dir, Config string `json:"-"`
	// Edited says that the broker changed the arguments. Original then holds the
	// caller's, unless NoReplay says why not.
	Edited   bool            `json:"-"`
	Original json.RawMessage `json:"-"`
	// Listed is true if the server has listed Name, which is otherwise the caller's own word.
	Listed bool `json:"-"`
}

// Rights are the members of that name in a relay.Principal.
type Rights struct{ Grant, Profile, Within string }

// A Verdict is what one interceptor made of a request or of its result.
type Verdict struct {
	Interceptor string `json:"interceptor"`
	Stage       string `json:"stage"`
	Verdict     string `json:"verdict"`
	Reason      string `json:"reason,omitempty"`
}

// QualifiedName returns the name with its connection's id before it.
func (r *Record) QualifiedName() string {
	if r.Connection == "" || r.Name == "" {
		return r.Connection + r.Name
	}
	return r.Connection + "." + r.Name
}

// Why a call cannot be replayed.
const (
	NoReplayMethod  = "only calls of tools, prompts and resources can be replayed"
	NoReplayOmitted = "its arguments were not recorded"
	NoReplayCut     = "it was too long to be recorded whole"
	noReplaySecret  = "it held one of the broker's credentials, which was not recorded"
)
