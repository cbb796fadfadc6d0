package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/spell"
	"github.com/wfmcp/wfmcp/internal/platform/wildcard"
)

// Offers reports whether the source's tool filter lets a tool through.
func (s *Source) Offers(tool string) bool {
	return (s.IncludeTools == nil || wildcard.Any(s.IncludeTools, tool)) && !wildcard.Any(s.ExcludeTools, tool)
}

// FilterWarnings describes the names and patterns of the tool filter that match
// none of the tools that the upstream has listed for a client.
func (s *Source) FilterWarnings(client *relay.Client) []string {
	l := s.wholeListing(client)
	if l == nil {
		return s.prefixWarnings()
	}
	return s.filterWarnings(l.Lists[protocol.Tools].upstream)
}

// prefixWarnings needs no list. It describes the patterns that name a tool as clients do.
func (s *Source) prefixWarnings() (warnings []string) {
	patterns := slices.Concat(s.IncludeTools, s.ExcludeTools)
	for _, settings := range s.ToolSettings() {
		patterns = append(patterns, settings.Pattern)
	}
	prefix, _ := ToolPrefix(s.ID, false)
	for _, pattern := range patterns {
		if own, found := strings.CutPrefix(pattern, prefix); found {
			warnings = append(warnings, fmt.Sprintf("%.100q is unlikely to match a tool; %s", pattern, adviseOwnName(own)))
		}
	}
	return warnings
}

func adviseOwnName(own string) string {
	return fmt.Sprintf("leave out the server's name, and write %.100q", own)
}

// PatternWarnings is FilterWarnings for the tool patterns of another setting.
func (s *Source) PatternWarnings(client *relay.Client, setting string, patterns []string) []string {
	l := s.wholeListing(client)
	if l == nil {
		return nil
	}
	return patternWarnings(setting, patterns, namesOfTools(l.Lists[protocol.Tools].upstream))
}

func (s *Source) filterWarnings(tools [][]byte) []string {
	if len(s.IncludeTools)+len(s.ExcludeTools)+len(s.ToolSettings()) == 0 {
		return nil
	}
	names := namesOfTools(tools)
	warnings := slices.Concat(patternWarnings("include_tools", s.IncludeTools, names), patternWarnings("exclude_tools", s.ExcludeTools, names))
	for _, settings := range s.ToolSettings() {
		if !settings.Inherited {
			warnings = append(warnings, patternWarnings("tools", []string{settings.Pattern}, names)...)
		}
	}
	for i, tool := range tools {
		if settings, found := s.ToolSettings().For(names[i]); found {
			warnings = append(warnings, misspeltArguments(tool, slices.Concat(sortedNames(settings.Fixed), sortedNames(settings.Defaults)))...)
		}
	}
	return warnings
}

func namesOfTools(tools [][]byte) []string {
	names := make([]string, len(tools))
	for i, tool := range tools {
		names[i] = wire.String(wire.Get(tool, "name"))
	}
	return names
}

func matchesAny(pattern string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return wildcard.Match(pattern, name) })
}

func patternWarnings(setting string, patterns, names []string) (warnings []string) {
	for _, pattern := range patterns {
		if matchesAny(pattern, names) {
			continue
		}
		fix := "use the server's own name for the tool, or remove it"
		if _, own, hasPrefix := strings.Cut(pattern, "__"); hasPrefix && matchesAny(own, names) {
			fix = adviseOwnName(own)
		} else if nearest := spell.Nearest(pattern, names); nearest != "" {
			fix = fmt.Sprintf("did you mean %.100q?", nearest)
		}
		warnings = append(warnings, fmt.Sprintf("%.100q in %s matches no tool; %s", pattern, setting, fix))
	}
	return warnings
}

// misspeltArguments describes the names that are close to one of a tool's arguments, which
// they leave to the caller. Any other name may be one that its schema does not mention.
func misspeltArguments(tool []byte, given []string) (warnings []string) {
	var own []string
	for name := range wire.Members(wire.Get(tool, "inputSchema", "properties")) {
		own = append(own, name)
	}
	for _, name := range given {
		if nearest := spell.Nearest(name, own); nearest != "" && !slices.Contains(own, name) && !slices.Contains(given, nearest) {
			warnings = append(warnings, fmt.Sprintf("%.100q in tools is no argument of %.100s; did you mean %.100q?",
				name, wire.String(wire.Get(tool, "name")), nearest))
		}
	}
	return warnings
}

// logFilterWarnings logs them once, when tools are first listed or restored.
func (s *Source) logFilterWarnings(tools [][]byte) {
	s.filterChecked.Do(func() {
		for _, warning := range s.filterWarnings(tools) {
			s.log.Warn(warning)
		}
	})
}

// LatestTools returns the tools as the upstream last listed them to any client, before
// filters, overrides and pins, with the revision that it spoke. That is empty if it never has.
func (s *Source) LatestTools() (version string, tools [][]byte) {
	var latest *snapshot
	s.mu.Lock()
	if len(s.snapshots) > 0 {
		latest = s.snapshots[0]
	}
	s.mu.Unlock()
	if latest == nil {
		return "", nil
	}
	l := latest.listing()
	return l.Server.Version, l.Lists[protocol.Tools].upstream
}
