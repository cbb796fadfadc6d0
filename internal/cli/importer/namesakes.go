package importer

import (
	"fmt"
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
)

// controlsLacking names the settings that guard one of the config's servers, and that an entry does not have.
func controlsLacking(e *entry, s *server) string {
	if s == nil || !s.existing {
		return ""
	}
	var lacking []string
	for _, key := range []string{"sandbox", "approval", "tools", "interceptors"} {
		value := s.entry.Settings[key]
		if value != nil && value != false && value != string(config.ApprovalNone) && e.Portable.Settings[key] == nil {
			lacking = append(lacking, key)
		}
	}
	return strings.Join(lacking, ", ")
}

// controlObstacle keeps out a second account that would lack the first one's controls. It may well be
// the same server with a new key, which a model could then call without them.
func controlObstacle(e *entry, first *server) string {
	lacking := controlsLacking(e, first)
	if lacking == "" {
		return ""
	}
	return fmt.Sprintf("the config has another %s, and as a second account this one would lack its controls (%s); %s, or else give this entry another name",
		keyOf(first.id), lacking, adviseNewKey(first))
}

// noteNamesake tells of a server that the config had already under the id that a new one wanted.
func (p *Plan) noteNamesake(e *entry, wanted, id string) {
	if first := p.own.roster(e.folder()).byID[wanted]; id != wanted && first.existing {
		p.note("%s is a second account, as the config has another %s; %s", id, keyOf(wanted), adviseNewKey(first))
	}
	if lacking := controlsLacking(e, p.own.roster("").byID[id]); lacking != "" {
		p.note("%s replaces your own server of that name in %s, and lacks its controls (%s)", keyOf(id), e.folder(), lacking)
	}
}

func adviseNewKey(s *server) string {
	if names := config.NamedSecrets(configfile.Marshal(s.entry)); len(names) == 1 {
		return fmt.Sprintf("if only its key is new, run `wfmcp secret set %s` before you import it", names[0])
	}
	return "if it is the same server, change the config's entry or its secrets before you import it"
}
