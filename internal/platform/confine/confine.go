// Package confine starts a server so that it and its descendants reach only what its
// sandbox setting grants.
//
// A start goes through these steps. A view resolves the grants, and adds the system's
// folders and the program's runtime. Linux turns it into mounts and Landlock rules, and
// macOS into a Seatbelt profile. Package helper applies them in the new process, probes
// them, and becomes the server. Package proxy is its way to the network.
package confine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/confine/helper"
	"github.com/wfmcp/wfmcp/internal/platform/process"
)

// Features are the means of confinement that a system has.
type Features struct {
	// Namespaces says that an ordinary user can make them on Linux, and mount in them.
	Namespaces bool
	// Landlock is the version of its ABI, or 0.
	Landlock int
	Seccomp  bool
	Seatbelt bool
}

// A Host confines the servers of one broker. It does nothing until one is started.
type Host struct {
	// StateDir is out of every server's reach, but for the server's own folder in it.
	StateDir string
	// Private, if set, returns further folders of the broker's that no server may reach.
	Private func() []string
	Log     hclog.Logger
	// Limit, if set, turns off features that the system has.
	Limit func(*Features)

	detect   sync.Once
	features Features
	// records is held while a file of refusals is rewritten.
	records sync.Mutex
}

// Features returns what the host confines with.
func (h *Host) Features() Features {
	h.detect.Do(func() {
		h.features = detectFeatures()
		if h.Limit != nil {
			h.Limit(&h.features)
		}
	})
	return h.features
}

// A Server is one server's confinement. It is a process.Sandbox.
type Server struct {
	Host *Host
	ID   string
	// Key names the server in the log, as config.Connection.Key does.
	Key string
	// Identity is the same for the runs that share a home folder.
	Identity string
	Settings *config.Sandbox
	// Config is the file that the broker runs on. It may be empty.
	Config string
	// Project is the client's project folder. It may be empty.
	Project string
	// Command and Args are the server's own. Whatever runs in its place can read them too.
	Command string
	Args    []string
}

// The folders within a server's own. It cannot write beside them, so it cannot replace them.
const (
	homeFolder     = "home"
	tempFolder     = "tmp"
	packagesFolder = "packages"
)

// Folder returns the folder that holds the server's home, temp folder and packages.
func (s *Server) Folder() string {
	const maxName = 24 // the path of a socket in there is limited to about 100 bytes
	name := fmt.Sprintf("%.*s-%.6x", maxName, s.ID, sha256.Sum256([]byte(s.Identity)))
	folder := filepath.Join(s.Host.StateDir, "confined", name)
	if absolute, err := filepath.Abs(folder); err == nil {
		return absolute
	}
	return folder
}

// A job is one command to run confined: the server, or the download before it.
type job struct {
	path string
	args []string
	dir  string
	env  map[string]string
	view *view
	// network has the hosts and sockets that it may reach.
	network []string
}

// Start starts the launch confined, and returns once the probe has passed.
func (s *Server) Start(ctx context.Context, l *process.Launch) (*process.Process, error) {
	p, err := s.start(ctx, l)
	if err != nil && ctx.Err() == nil && !errors.Is(err, process.ErrClosed) && !errors.As(err, new(downloadError)) {
		return nil, fmt.Errorf("not started, as it cannot be confined: %w", err)
	}
	return p, err
}

func (s *Server) start(ctx context.Context, l *process.Launch) (*process.Process, error) {
	if err := s.Host.Features().Check(); err != nil {
		return nil, err
	}
	v, err := s.newView(l, homeFolder, tempFolder, packagesFolder)
	if err != nil {
		return nil, err
	}
	if err := v.grantSettings(s.Settings, s.Project); err != nil {
		return nil, err
	}
	j := &job{path: l.Path, args: l.Args, dir: l.Dir, view: v, network: s.Settings.Network}
	j.env = environment(l, v.own, homeFolder, tempFolder)
	v.grantProgram(l, l.Path, l.Args, j.env)
	if own := l.Find(s.Command); own != "" && (own != l.Path || !slices.Equal(s.Args, l.Args)) {
		v.grantProgram(l, own, s.Args, j.env)
	}
	v.grantCertificates(j.env)
	if d := downloadFor(l); d != nil {
		if err := s.download(ctx, l, d, v); err != nil {
			return nil, err
		}
		d.runOffline(j)
	}
	return s.run(ctx, l, j)
}

// newView returns one of the system's folders, and of those named within the server's own.
func (s *Server) newView(l *process.Launch, own ...string) (*view, error) {
	for _, name := range own {
		if err := os.MkdirAll(filepath.Join(s.Folder(), name), 0o700); err != nil {
			return nil, fmt.Errorf("%w; make the state folder writable", err)
		}
	}
	v := &view{homes: homeFolders(l)}
	folder, err := resolve(s.Folder())
	if err != nil {
		return nil, err
	}
	v.own = folder.path
	for _, name := range own {
		v.grants = append(v.grants, grant{path: filepath.Join(v.own, name), write: true, origin: ownFolder})
	}
	private := []string{s.Host.StateDir}
	if s.Host.Private != nil {
		private = append(private, s.Host.Private()...)
	}
	for _, path := range private {
		v.hide(path, hidden{private: true, folder: true})
	}
	if s.Config != "" {
		v.hide(s.Config, hidden{private: true})
	}
	v.grantSystem()
	return v, nil
}

// homeFolders returns the user's home, as the client and as the broker know it.
func homeFolders(l *process.Launch) (homes []string) {
	own, _ := os.UserHomeDir()
	for _, home := range []string{l.Env["HOME"], own} {
		if r, err := resolve(home); err == nil && filepath.IsAbs(home) {
			homes = append(homes, r.path)
		}
	}
	return homes
}

// Check returns an error that says what is missing, unless the features are enough.
func (f Features) Check() error {
	if missing := f.missing(); missing != "" {
		return errors.New(missing + ", or run the server in a container and set wfmcp.sandbox to false")
	}
	return nil
}

// String names the means in use.
func (f Features) String() string {
	if f.Seatbelt {
		return "Seatbelt"
	}
	var means []string
	if f.Namespaces {
		means = append(means, "namespaces")
	}
	if f.Landlock > 0 {
		means = append(means, fmt.Sprintf("Landlock ABI %d", f.Landlock))
	}
	return strings.Join(means, ", ") + " and seccomp"
}

// Gaps says what the system cannot keep read-only within the server's write folders.
// With no such folder it returns "".
func (s *Server) Gaps() string {
	folders := slices.DeleteFunc(slices.Clone(s.Settings.Write), func(path string) bool { return !isFolder(path) })
	f := s.Host.Features()
	switch list := strings.Join(folders, ", "); {
	case len(folders) == 0 || f.Seatbelt || f.Check() != nil:
		return ""
	case f.Namespaces:
		return "in " + list + " it cannot change files that run code, such as .git/hooks and .mcp.json, but Linux cannot keep it from adding new ones; " +
			"look at what it has added before you run git or a client there"
	default:
		return "in " + list + " it can change files that run code, such as .git/hooks and .mcp.json, as this system has no user namespaces for wfmcp; " +
			"allow those, or grant a folder that holds no such files"
	}
}

// MissingGrants names the paths in sandbox.read that do not exist, or returns "".
// A server starts without them, since a default may name what only some machines have.
func (s *Server) MissingGrants() string {
	missing := slices.DeleteFunc(slices.Clone(s.Settings.Read), exists)
	if len(missing) == 0 {
		return ""
	}
	return "sandbox.read names what does not exist: " + strings.Join(missing, ", ") + "; correct the path, or create it and run `wfmcp restart " + s.ID + "`"
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return helper.Within(path, folder) })
}
