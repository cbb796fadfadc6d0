package admin

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/logging"
	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

// GetLogs reads the broker's log and its servers' stderr. It is for People, since
// those lines tell of every client's calls.
const GetLogs Operation[LogQuery, LogPage] = "get_logs"

// Limits on a LogQuery.
const (
	DefaultLogLines = 200
	MaxLogLines     = 2000
	maxLogWait      = 30 // seconds
)

// A LogQuery selects lines, and may wait for some.
type LogQuery struct {
	ID    string `json:"id,omitempty" jsonschema:"only this server's stderr, and the broker's lines about it"`
	After string `json:"after,omitempty" jsonschema:"the next of an earlier reply, to read on from there"`
	Limit int    `json:"limit,omitempty" jsonschema:"200 unless set, and at most 2000"`
	Wait  int    `json:"wait_seconds,omitempty" jsonschema:"with after, how long to wait for a line; at most 30"`
}

// A LogPage has lines, oldest first.
type LogPage struct {
	Lines []LogLine `json:"lines"`
	Next  string    `json:"next"`
}

// A LogLine is one entry of the broker's log, or one line of a server's stderr.
type LogLine struct {
	Time       time.Time `json:"time,omitzero"`
	Stream     string    `json:"stream" jsonschema:"broker or stderr"`
	Connection string    `json:"connection_id,omitempty"`
	Project    string    `json:"project,omitempty"`
	PID        int       `json:"pid,omitempty" jsonschema:"the server's process"`
	Level      string    `json:"level,omitempty" jsonschema:"of a line of the broker's"`
	Text       string    `json:"text"`
}

func (a admin) getLogs(ctx context.Context, caller *relay.Client, in LogQuery) (LogPage, error) {
	switch {
	case caller.Principal.Limited():
		return LogPage{}, errLimited
	case in.Limit < 0 || in.Limit > MaxLogLines:
		return LogPage{}, fmt.Errorf("limit must be from 1 to %d", MaxLogLines)
	case in.Wait < 0 || in.Wait > maxLogWait:
		return LogPage{}, fmt.Errorf("wait_seconds must be from 0 to %d", maxLogWait)
	}
	var key string
	if in.ID != "" {
		var err error
		key, err = a.serverKey(caller, in.ID, a.Logs.Connections())
		if err != nil {
			return LogPage{}, err
		}
	}
	who := caller.Principal.Name
	lines, next := a.Logs.Read(ctx, logging.Query{
		After: in.After, Limit: cmp.Or(in.Limit, DefaultLogLines), Wait: time.Duration(in.Wait) * time.Second,
		Match: func(line *logging.Line) bool {
			if line.Owner != "" && line.Owner != who && who != relay.Owner().Name {
				return false
			}
			return key == "" || line.Connection == key
		},
	})
	for i := range lines {
		lines[i].Text = a.Scrub(lines[i].Text) // of the credentials that have become known since
	}
	return LogPage{Lines: ShowLines(lines), Next: next}, nil
}

// ShowLines also redacts what only looks like a credential.
func ShowLines(lines []logging.Line) []LogLine {
	shown := make([]LogLine, len(lines))
	for i, line := range lines {
		shown[i] = LogLine{Time: line.Time, Stream: line.Stream, PID: line.PID, Level: line.Level, Text: redact.Text(line.Text)}
		shown[i].Connection, shown[i].Project = config.SplitKey(line.Connection)
	}
	return shown
}
