package connections

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/brokeraddr"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/confine"
	"github.com/wfmcp/wfmcp/internal/platform/process"
	"github.com/wfmcp/wfmcp/internal/platform/store"
)

// brokerFolders returns those that any broker of this user may keep its files in.
func brokerFolders() []string {
	folders := []string{brokeraddr.ShortDir()}
	if dir, err := store.DefaultDir(); err == nil {
		folders = append(folders, dir)
	}
	if path, _ := config.DefaultPath(); path != "" {
		folders = append(folders, filepath.Dir(path))
	}
	return folders
}

// sandbox returns the confinement of a connection that has the setting, for one principal.
func (m *Manager) sandbox(sc *scope, c *config.Connection, principal string) *confine.Server {
	s := &confine.Server{
		Host: m.confinement, ID: c.ID, Key: c.Key(), Identity: sc.configPath + "\x00" + c.Key(), Config: sc.configPath,
		Settings: c.Transport.Sandbox, Command: c.Transport.Command, Args: c.Transport.Args, Project: c.ProjectDir,
	}
	// A server may keep the login that it is given in its home.
	if c.Auth.Personal {
		s.Identity += "\x00" + principal
	}
	if sc.private(c) {
		s.Project = cmp.Or(s.Project, config.ProjectDir(sc.environment))
	}
	s.Project = cmp.Or(s.Project, m.Project)
	return s
}

// confine puts a spec under its connection's sandbox, if that has one.
func (m *Manager) confine(sc *scope, c *config.Connection, principal string, spec *process.Spec) {
	if c.Transport.Sandbox != nil {
		spec.Sandbox = m.sandbox(sc, c, principal)
	}
}

func (m *Manager) scopeOf(client *relay.Client) *scope {
	env := m.Broker.Catalog().For(client).Environment()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.scopes[env]
}

// A Trial is a command to run in a server's place.
type Trial struct {
	Command        string
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Try runs a command as a client's process of a confined server would be run, and returns
// what it was refused. The error is an *exec.ExitError if the command ran and failed.
// A read of t.Stdin may outlast the call.
func (m *Manager) Try(ctx context.Context, client *relay.Client, server string, t Trial) (confine.Report, error) {
	id, err := config.ParseID(server)
	if err != nil {
		return confine.Report{}, err
	}
	s, sc := m.Broker.Catalog().For(client).Source(id), m.scopeOf(client)
	switch {
	case s == nil:
		return confine.Report{}, fmt.Errorf("there is no connection %q; `wfmcp status --wait 0` lists them", id)
	case s.Problem != "":
		return confine.Report{}, fmt.Errorf("%s is disabled: %s", s.ID, s.Problem)
	case sc == nil || s.Entry == nil || s.Entry.Transport.Command == "":
		return confine.Report{}, fmt.Errorf("%s runs no command on this machine, so it has no sandbox", s.ID)
	case s.Entry.Transport.Sandbox == nil:
		return confine.Report{}, fmt.Errorf(`%s is not confined; add "wfmcp": {"sandbox": true} to its entry`, s.ID)
	}
	sandbox, spec := m.sandbox(sc, s.Entry, client.Principal.Name), sc.processSpec(s.Entry)
	spec.Command, spec.Args, spec.Stderr, spec.Sandbox = t.Command, t.Args, t.Stderr, sandbox
	began := time.Now()
	p, err := m.Processes.StartContext(ctx, spec)
	if err != nil {
		return confine.Report{}, fmt.Errorf("%s: %w", s.ID, err)
	}
	defer p.Stop()
	defer context.AfterFunc(ctx, p.Stop)()
	// Either copy fails when one side has left early. The command's status says whether that matters.
	go func() {
		_, _ = io.Copy(p.Stdin, t.Stdin)
		p.Stdin.Close()
	}()
	_, _ = io.Copy(t.Stdout, p.Stdout)
	p.Stdout.Close()
	err = p.Wait()
	return sandbox.Report(began), err
}
