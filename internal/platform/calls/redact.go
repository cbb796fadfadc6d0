package calls

import (
	"bytes"

	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

// A redactor takes credentials out of records, as they are taken out of events.
type redactor struct{ json redact.JSON }

func (r *Recorder) newRedactor() *redactor {
	x := &redactor{redact.JSON{MaxDepth: events.MaxDepth}}
	if r.options.KnownSecrets != nil {
		x.json.Known = r.options.KnownSecrets()
	}
	return x
}

// removeKnown takes the broker's own credentials out of a record that is to be stored,
// since it may no longer know them when the record is shown. It reports whether there were any.
func (x *redactor) removeKnown(p *packed) (changed bool) {
	if x.json.Known == nil {
		return false
	}
	remove := func(at int, cut bool) bool {
		found := x.json.Known(p.texts[at], cut) != nil
		if found {
			p.texts[at], changed = []byte(x.json.Text(string(p.texts[at]), cut)), true
		}
		return found
	}
	remove(atClient, false)
	remove(atMethod, false)
	remove(atError, p.has(errorCut))
	// A listed name is the server's, and only happens to hold a credential's text.
	inRequest := !p.has(isListed) && remove(atName, p.has(nameCut))
	for _, at := range [...]int{atVerdicts, atArguments, atOriginal, atResult} {
		if len(p.texts[at]) > 0 && x.json.HoldsKnown(p.texts[at]) {
			p.texts[at], changed = x.value(p.texts[at], true), true
			inRequest = inRequest || at == atOriginal || at == atArguments && !p.has(isEdited)
		}
	}
	if inRequest {
		p.texts[atNoReplay], p.texts[atOriginal] = []byte(noReplaySecret), nil
	}
	return changed
}

func (x *redactor) value(raw []byte, shortened bool) []byte {
	if len(raw) == 0 {
		return nil
	}
	x.json.Shortened = shortened
	clean, _ := x.json.Append(nil, raw) // what is too deep is left out
	return clean
}

func (x *redactor) text(text string, cut bool) string {
	if cut {
		return string(bytes.ToValidUTF8([]byte(x.json.Text(text, true)), nil)) + "…"
	}
	return x.json.Text(text, false)
}

// shown returns a record as a viewer may see it.
func (x *redactor) shown(p *packed, viewer Viewer) Record {
	r := p.record()
	if r.Edited && !viewer.Admin { // what the config adds, such as fixed arguments, is kept from callers
		r.Arguments, r.ArgumentsCut = r.Original, false
	}
	if !r.Listed {
		r.Name = x.text(r.Name, p.has(nameCut))
	}
	r.Client, r.Method, r.Error = x.text(r.Client, false), x.text(r.Method, false), x.text(r.Error, p.has(errorCut))
	r.Arguments, r.Original, r.Result = x.value(r.Arguments, r.ArgumentsCut), nil, x.value(r.Result, r.ResultCut)
	for i, verdict := range r.Verdicts {
		r.Verdicts[i].Reason = x.text(verdict.Reason, false)
	}
	return r
}

// removeDetails leaves what may be stored without a key, which is nothing that a caller or a server wrote.
func removeDetails(p *packed) {
	for _, at := range [...]int{atClient, atAddress, atProject, atDir, atError, atVerdicts, atArguments, atOriginal, atResult} {
		p.texts[at] = nil
	}
	if !p.has(isListed) {
		p.texts[atName] = nil
	}
	p.texts[atNoReplay] = []byte(NoReplayOmitted)
	p.numbers[atFlags] &= isListed
}
