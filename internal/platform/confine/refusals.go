package confine

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/time/rate"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/confine/proxy"
)

const (
	// refusalsFile lies in a server's folder, so that a command sees what a running broker has refused.
	refusalsFile = "refused.json"
	// The latest maxRefusals hosts are kept, for refusalLifetime.
	maxRefusals     = 20
	refusalLifetime = 24 * time.Hour
	// One process has a burst of refusals recorded, and then one a second.
	refusalBurst = 100
)

// hostRules leaves out the sockets. The config has checked the rest.
func hostRules(network []string) (rules []proxy.Rule) {
	for _, item := range network {
		if rule, err := proxy.ParseRule(item); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
}

// deniedHosts are denied on every port, unless they name one.
func (s *Server) deniedHosts() []proxy.Rule {
	rules := hostRules(s.Settings.DenyNetwork)
	for i := range rules {
		if rules[i].Port == 0 {
			rules[i].Port = proxy.AnyPort
		}
	}
	return rules
}

// newRecorder returns what logs and keeps one process's refusals.
func (s *Server) newRecorder() func(proxy.Rule) {
	limit := rate.NewLimiter(1, refusalBurst)
	return func(target proxy.Rule) {
		if !limit.Allow() {
			return
		}
		s.Host.Log.Warn("the sandbox refused a host", "connection", s.Key, "host", target.String())
		if err := s.keepRefusal(target); err != nil {
			s.Host.Log.Warn("a refused host will be missing from the status", "connection", s.Key, "error", err)
		}
	}
}

func (s *Server) keepRefusal(target proxy.Rule) error {
	s.Host.records.Lock()
	defer s.Host.records.Unlock()
	times := s.readRefusals()
	if time.Since(times[target.String()]) < time.Second { // a retry
		return nil
	}
	times[target.String()] = time.Now()
	if len(times) > maxRefusals {
		delete(times, slices.MinFunc(slices.Collect(maps.Keys(times)), func(a, b string) int { return times[a].Compare(times[b]) }))
	}
	data, err := json.Marshal(times)
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(filepath.Join(s.Folder(), refusalsFile), data, 0o600)
}

// readRefusals returns when each host was last refused.
func (s *Server) readRefusals() map[string]time.Time {
	var times map[string]time.Time
	data, err := os.ReadFile(filepath.Join(s.Folder(), refusalsFile))
	if err != nil || json.Unmarshal(data, &times) != nil || times == nil {
		return map[string]time.Time{}
	}
	return times
}

// A Report says what a server has been refused.
type Report struct {
	// Refused has hosts with their ports, sorted.
	Refused []string
	// Line is the setting that would let it reach them. It is empty if there are none.
	Line string
}

// Report returns the hosts that were refused since a time, within the last day, and still would be.
func (s *Server) Report(since time.Time) (r Report) {
	times, allowed := s.readRefusals(), hostRules(s.Settings.Network)
	network := slices.Clone(s.Settings.Network)
	for _, target := range hostRules(slices.Sorted(maps.Keys(times))) {
		at := times[target.String()]
		// An address that only a pattern covers was refused as private, and has to be named.
		granted := slices.ContainsFunc(allowed, func(rule proxy.Rule) bool { return rule.Covers(target) && rule.Host != "*" })
		if granted || at.Before(since) || time.Since(at) > refusalLifetime {
			continue
		}
		r.Refused = append(r.Refused, target.String())
		if (target.Port == 80 || target.Port == 443) && !target.IsLocalhost() {
			target.Port = 0
		}
		if !slices.Contains(network, target.String()) {
			network = append(network, target.String())
		}
	}
	if r.Refused != nil {
		r.Line = s.settingWith(network)
	}
	return r
}

// settingWith writes the server's sandbox with other hosts, in a form that JSON and YAML both take.
func (s *Server) settingWith(network []string) string {
	list := func(items []string) string {
		var quoted []string
		for _, item := range items {
			if item == s.Project {
				item = "${workspaceFolder}"
			}
			quoted = append(quoted, strconv.Quote(item))
		}
		return "[" + strings.Join(quoted, ", ") + "]"
	}
	if s.Settings.VSCode {
		return `"network": {"allowedDomains": ` + list(network) + "}"
	}
	read, line := s.Settings.Read, `"sandbox": {`
	// In the home folder, ${workspaceFolder} would leave the server out.
	if home, _ := os.UserHomeDir(); s.Settings.Project && s.Project != "" && !config.Within(home, s.Project) {
		read = []string{s.Project}
	}
	if len(read) > 0 {
		line += `"read": ` + list(read) + ", "
	}
	if len(s.Settings.Write) > 0 {
		line += `"write": ` + list(s.Settings.Write) + ", "
	}
	return line + `"network": ` + list(network) + "}"
}

// Advice words a report for a person. It is empty if nothing was refused.
func (r Report) Advice() string {
	if r.Refused == nil {
		return ""
	}
	return "its sandbox refused " + strings.Join(r.Refused, ", ") + "; if it should reach them, set " + r.Line
}
