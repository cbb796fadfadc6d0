package config

import (
	"encoding/json"
	"math"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/wfmcp/wfmcp/internal/platform/lazy"
)

// members returns a map's items. An absent or null map has none.
func (l *loader) members(n *node) []*node {
	if n.is(kindMap) {
		return n.items
	}
	if n != nil && strings.Contains(n.text, ":\u00a0") {
		l.fail(n, "a no-break space follows a colon here; retype it as a space")
	} else if n != nil && n.kind != kindNull {
		l.fail(n, "found %s; write a map of names and values", n.kind)
	}
	return nil
}

func (l *loader) list(n *node) []*node {
	if n.is(kindList) {
		return n.items
	}
	if n != nil && n.kind != kindNull {
		l.fail(n, `found %s; write a list, such as ["a", "b"]`, n.kind)
	}
	return nil
}

// literal returns any scalar as it was typed.
func (l *loader) literal(n *node) string {
	if n == nil {
		return ""
	}
	if n.kind == kindList || n.kind == kindMap {
		l.fail(n, "found %s; write one piece of text, in quotes", n.kind)
	}
	return n.text
}

// literals returns a list of scalars, and nil only for an absent list.
func (l *loader) literals(n *node) []string {
	if n == nil {
		return nil
	}
	all := []string{}
	for _, item := range l.list(n) {
		all = append(all, l.literal(item))
	}
	return all
}

func (l *loader) word(n *node, words []string) string {
	word := strings.ToLower(strings.TrimSpace(n.text))
	if !slices.Contains(words, word) {
		l.fail(n, "unknown value; %s", suggest(word, words))
	}
	return word
}

func (l *loader) flag(n *node) bool {
	switch strings.ToLower(n.text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		l.fail(n, "found %s; write true or false", n.kind)
	}
	return false
}

func (l *loader) count(n *node, zero bool) int {
	least := int64(1)
	if zero {
		least = 0
	}
	v, err := strconv.ParseInt(strings.TrimSuffix(strings.ReplaceAll(n.text, "_", ""), ".0"), 10, 32)
	if err != nil || v < least {
		l.fail(n, "write a whole number from %d to %d", least, math.MaxInt32)
	}
	return int(v)
}

// size reads one of memory.
func (l *loader) size(n *node) int { return int(l.bytes(n, min(4<<30, math.MaxInt), "4GiB")) }

func (l *loader) bytes(n *node, most uint64, mostText string) int64 {
	const least = 1 << 10
	// The library drops commas, which would read 1,5MB as 15MB.
	v, err := humanize.ParseBytes(strings.TrimSpace(n.text))
	if err != nil || strings.Contains(n.text, ",") || v < least || v > most {
		l.fail(n, "write a size from 1KiB to %s with its unit, such as 64MiB or 1.5GB", mostText)
		return 0
	}
	return int64(v)
}

var (
	bareNumber   = lazy.Regexp(`^\d{1,9}(\.\d{1,9})?$`)
	durationTerm = lazy.Regexp(`^(\d*\.?\d+) *([a-z]+) *`)
)

func durationUnit(name string) time.Duration {
	switch name {
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	}
	return 0
}

// maxDuration is far from overflow, even when added to a time.
const maxDuration = 10 * 365 * 24 * time.Hour

// duration reads forms such as 90s, 1h30m and "2 hours".
func (l *loader) duration(n *node, never bool) time.Duration {
	text, orNever := strings.ToLower(strings.TrimSpace(n.text)), ""
	if never {
		orNever = ", or never"
		if text == "never" {
			return 0
		}
	}
	if bareNumber().MatchString(text) && text != "0" {
		l.fail(n, "%[1]s is ambiguous without a unit; write %[1]sms, %[1]ss or %[1]sm", text)
		return 0
	}
	total := 0.0
	for {
		m := durationTerm().FindStringSubmatch(text)
		if m == nil || durationUnit(m[2]) == 0 {
			break
		}
		amount, _ := strconv.ParseFloat(m[1], 64) // too large is +Inf, refused below
		total += amount * float64(durationUnit(m[2]))
		text = text[len(m[0]):]
	}
	if text != "" || total < float64(time.Millisecond) || total > float64(maxDuration) {
		l.fail(n, "write a duration from 1ms to 3650d with its unit, such as 30s, 10m or 1h30m%s", orNever)
		return 0
	}
	return time.Duration(math.Round(total))
}

// patterns reads true, false or a list of glob patterns.
func (l *loader) patterns(n *node) []string {
	if n.kind == kindBool {
		if l.flag(n) {
			return []string{"*"}
		}
		return nil
	}
	if n.kind != kindList {
		l.fail(n, `found %s; write true, or a list such as ["AWS_*"]`, n.kind)
		return nil
	}
	all := l.literals(n)
	for i, pattern := range all {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.Contains(pattern, "=") {
			l.fail(n.items[i], "write a variable's name, or a pattern such as AWS_*; values go in env")
		}
	}
	return all
}

// opaque returns n as JSON, with the variables in its text expanded.
func (l *loader) opaque(n *node) json.RawMessage {
	data, err := json.Marshal(l.plain(n))
	if err != nil {
		l.fail(n, "cannot be written as JSON; put quotes around unusual values")
	}
	return data
}

func (l *loader) plain(n *node) any {
	switch n.kind {
	case kindMap:
		m := map[string]any{}
		for _, item := range n.items {
			m[item.key] = l.plain(item)
		}
		return m
	case kindList:
		list := []any{}
		for _, item := range n.items {
			list = append(list, l.plain(item))
		}
		return list
	case kindText:
		if name, ok := NumberSecret(n.text); ok {
			return l.storedNumber(n, name)
		}
		text := l.text(n)
		l.noteNamedValue(n.key, text)
		return text
	case kindBool:
		return l.flag(n)
	case kindNumber:
		if json.Valid([]byte(n.text)) {
			return json.Number(n.text)
		} else if i, err := strconv.ParseInt(n.text, 0, 64); err == nil {
			return i
		} else if f, err := strconv.ParseFloat(n.text, 64); err == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
			return f
		}
		l.fail(n, "JSON has no such number; put quotes around it")
	}
	return nil
}

func (r *Roots) read(l *loader, n *node) {
	if n.kind != kindList {
		r.Mode = strings.ToLower(n.text)
		if r.Mode != "forward" && r.Mode != "none" {
			l.fail(n, `write forward, none, or a list of folders such as ["~/src"]`)
		}
		return
	}
	r.Mode = "list"
	for _, item := range n.items {
		text := l.text(item)
		switch u, err := url.Parse(text); {
		case err == nil && u.Scheme == "file" && u.Path != "":
			r.URIs = append(r.URIs, u.String())
		case item.text == "" || strings.Contains(item.text, "://") || strings.HasPrefix(item.text, "file:"):
			l.fail(item, "write a folder's path or a file:/// URI")
		case text == "":
			// Resolved, it would open the whole workspace to the server.
			l.unusable(item, "the root is empty; set its variable to a folder")
		default:
			r.URIs = append(r.URIs, fileURI(l.resolve(item, text)))
		}
	}
}

func fileURI(abs string) string {
	u := url.URL{Scheme: "file", Path: filepath.ToSlash(abs)}
	if share, ok := strings.CutPrefix(u.Path, "//"); ok { // Windows's \\host\share
		u.Host, u.Path, _ = strings.Cut(share, "/")
	}
	u.Path = "/" + strings.TrimPrefix(u.Path, "/")
	return u.String()
}
