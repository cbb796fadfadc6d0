package commands

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wfmcp/wfmcp/internal/cli/importer"
	"github.com/wfmcp/wfmcp/internal/service/admin"
)

// A brokerSecrets is the secret store of a broker, which is opened only if it is used.
type brokerSecrets struct {
	cmd    *cobra.Command
	broker admin.Runner
}

func (s brokerSecrets) Read() (map[string]string, error) {
	return admin.ReadSecrets.Run(s.cmd.Context(), s.broker, admin.None{})
}

func (s brokerSecrets) Set(values map[string]string) error {
	_, err := admin.SetSecrets.Run(s.cmd.Context(), s.broker, values)
	return err
}

func undoImport(cmd *cobra.Command, f importFlags, o importer.Options) (report any, _ error) {
	undo, err := importer.NewUndo(o)
	if err != nil {
		return nil, err
	}
	for _, change := range undo.Changes {
		say(cmd, "To change: %s\n  %s", change.Path, strings.Join(change.What, "\n  "))
	}
	for _, note := range undo.Notes {
		say(cmd, "Note: %s", note)
	}
	switch {
	case len(undo.Changes) == 0:
		say(cmd, "Nothing to undo: no client's file runs wfmcp on %s.", o.Config)
		return undo, nil
	case f.dryRun:
		say(cmd, "Nothing was written.")
		return undo, nil
	case !f.yes && !agreed(cmd, "Go ahead?"):
		return nil, errors.New("nothing was written; answer y, or pass --yes")
	}
	err = undo.Apply(func(path string, deleted bool) {
		if deleted {
			say(cmd, "Deleted %s", path)
		} else {
			say(cmd, "Restored %s", path)
		}
	})
	if err != nil {
		return nil, err
	}
	say(cmd, "Restart the clients. The keys that their files had are in them again, in clear.\n%s, wfmcp's secrets and the backups are as they were.", o.Config)
	return undo, nil
}
