package wire

import (
	"bytes"
	"regexp"
	"strings"
)

// maxOutlines bounds those that one line gives.
const maxOutlines = 1000

// An Outline is what can still be told of an object that is no valid message.
type Outline struct {
	// ID is raw JSON, or nil if it has none that is a string or a number.
	ID []byte
	// Reply is true if it seems meant as a response, and Request if as a request.
	// A log line in JSON, or another language's print of a request, is neither.
	Reply, Request bool
	// Continued is true if it takes the place of the outline that the line before gave.
	Continued bool
}

// An Outliner finds the objects in output that is not quite JSON-RPC: with text around
// them, several on a line or one over many, cut short, or with NaN or single quotes in
// them. It keeps little, however long they are. The zero value is ready for use.
type Outliner struct{ object skimmer }

var messageStart = regexp.MustCompile(`\{\s*["']jsonrpc["']`)

// Line returns the outline of each object that a line adds to.
func (o *Outliner) Line(line []byte) (outlines []Outline) {
	// An object that an earlier line left open may have been no message at all.
	if o.object.depth > 0 && messageStart.Match(line) {
		o.object = skimmer{}
	}
	for len(line) > 0 && len(outlines) < maxOutlines {
		if o.object.depth == 0 {
			start := bytes.IndexByte(line, '{')
			if start < 0 {
				break
			}
			o.object, line = skimmer{}, line[start:]
		}
		known := len(o.object.skeleton)
		for open := true; open && len(line) > 0; open = o.object.depth > 0 {
			o.object.write(line[:1])
			line = line[1:]
		}
		if len(o.object.skeleton) > known {
			found := outline(o.object.skeleton, o.object.depth == 0)
			found.Continued = known > 0
			outlines = append(outlines, found)
		}
	}
	return outlines
}

// skeletonMember matches up to the next comma outside a string.
var skeletonMember = regexp.MustCompile(`(?:"(?:[^"\\]|\\.)*"|[^,])+`)

func outline(skeleton []byte, closed bool) Outline {
	var found Outline
	var version, method, outcome, other bool
	for _, member := range skeletonMember.FindAllString(string(skeleton), -1) {
		name, value, _ := strings.Cut(strings.Trim(member, "{}"), ":")
		switch strings.Trim(name, `"'`) {
		case "jsonrpc":
			version = true
		case "method":
			method = true
		case "result", "error":
			outcome = true
		case "id":
			if id := []byte(strings.ReplaceAll(value, "'", `"`)); isID(id) {
				found.ID = id
			}
		case "":
		default:
			other = true
		}
	}
	found.Reply = !method && (outcome && (version || !other) || version && closed && found.ID != nil)
	found.Request = method && closed && IsString(Get(skeleton, "jsonrpc")) && found.ID != nil
	return found
}
