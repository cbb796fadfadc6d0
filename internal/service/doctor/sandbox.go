package doctor

import (
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/confine"
)

// Confined returns the checks for a server that has a sandbox. One that the system
// cannot confine has failed the check of its connection.
func Confined(s *confine.Server, refused confine.Report) (checks []Check) {
	if features := s.Host.Features(); features.Check() == nil {
		checks = append(checks, Pass(Sandbox, s.ID, "confined with "+features.String()))
	}
	for _, problem := range []string{s.MissingGrants(), s.Gaps(), refused.Advice()} {
		if problem != "" {
			checks = append(checks, Warn(Sandbox, s.ID, problem, ""))
		}
	}
	return checks
}

// Unconfined returns the check that names the local servers that have no sandbox.
func Unconfined(ids []string) []Check {
	if len(ids) == 0 {
		return nil
	}
	return []Check{{Area: Sandbox, Subject: "local servers", Result: Skipped, Detail: "not confined: " + strings.Join(ids, ", ") +
		` (these can read all your files; "wfmcp": {"sandbox": true} in an entry confines it)`}}
}
