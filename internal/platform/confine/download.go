package confine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/process"
)

const (
	// refreshAfter is how long downloaded packages are used without asking their registry.
	refreshAfter = 24 * time.Hour
	// refreshTimeout keeps a registry that is away from holding up a server that has its packages.
	refreshTimeout = 20 * time.Second
	lockInterval   = 50 * time.Millisecond
	// The home and temp folder of a download, which the server cannot see.
	downloadHome = "download/home"
	downloadTemp = "download/tmp"
)

// A download fetches the packages of an npx or uvx server before it starts. It can reach
// the registry, but has none of the server's files and variables. The server then runs offline.
type download struct {
	// args make the launcher fetch the packages, and run nothing of them.
	args []string
	// sources are the URLs and paths that the packages come from, and hosts what else is needed.
	sources, hosts []string
	// env has the launcher's settings.
	env map[string]string
	// offline is the variable that keeps the launcher from the network.
	offline string
}

// downloadFor returns nil unless the launch runs a package from a registry.
func downloadFor(l *process.Launch) *download {
	name := filepath.Base(l.Path)
	hasVerb := func(words ...string) bool {
		return len(l.Args) >= len(words) && slices.Equal(l.Args[:len(words)], words)
	}
	switch {
	case name == "npx":
		return npmDownload(l, 0)
	case name == "npm" && (hasVerb("exec") || hasVerb("x")):
		return npmDownload(l, 1)
	case name == "uvx":
		return uvDownload(l, 0)
	case name == "uv" && hasVerb("tool", "run"):
		return uvDownload(l, 2)
	}
	return nil
}

// An option is one of a launcher's own, as it was written.
type option struct {
	name, value string
	words       []string
}

// splitOptions returns a launcher's options, and the word after them. The options
// that are listed in withValue take the next word, unless they have an =.
func splitOptions(args []string, withValue string) (options []option, operand string) {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "--" {
		name, value, joined := strings.Cut(args[0], "=")
		count := 1
		if !joined && listed(withValue, name) && len(args) > 1 {
			value, count = args[1], 2
		}
		options, args = append(options, option{name, value, args[:count]}), args[count:]
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) > 0 {
		operand = args[0]
	}
	return options, operand
}

// settingsWith returns the launch's variables whose names have a prefix, in any case.
func settingsWith(l *process.Launch, prefix string) map[string]string {
	env := maps.Clone(l.Env)
	maps.DeleteFunc(env, func(name, _ string) bool {
		name = strings.ToUpper(name)
		// The others name the user's files and proxies, which are out of reach.
		isPlace := slices.ContainsFunc([]string{"_DIR", "_CACHE", "_PREFIX", "_USERCONFIG", "_CONFIG_FILE", "PROXY"}, func(suffix string) bool {
			return strings.HasSuffix(name, suffix)
		})
		return !strings.HasPrefix(name, prefix) || isPlace
	})
	return env
}

// reach returns the hosts of the sources, and grants those that are on this machine.
func (d *download) reach(v *view) (hosts []string) {
	for _, source := range d.sources {
		switch u, err := url.Parse(source); {
		case filepath.IsAbs(source):
			v.imply(source)
		case err != nil:
		case u.Scheme == "file":
			v.imply(u.Path)
		case u.Port() != "":
			hosts = append(hosts, net.JoinHostPort(u.Hostname(), u.Port()))
		case u.Hostname() != "":
			hosts = append(hosts, u.Hostname())
		}
	}
	return append(hosts, d.hosts...)
}

// runOffline makes the server's job use what has been downloaded.
func (d *download) runOffline(j *job) {
	for name, value := range d.env {
		// The cache is by registry, so the launcher must know that, though not its password.
		if _, given := j.env[name]; !given {
			j.env[name] = withoutPasswords(value)
		}
	}
	j.env[d.offline] = "true"
	d.reach(j.view)
	// A launcher looks into its folder, and fails on one that it cannot read.
	if !j.view.canRead(j.dir) {
		j.dir = j.env["HOME"]
	}
}

func withoutPasswords(value string) string {
	words := strings.Split(value, " ")
	for i, word := range words {
		if scheme, rest, ok := strings.Cut(word, "://"); ok {
			host, _, _ := strings.Cut(rest, "/")
			words[i] = scheme + "://" + rest[strings.LastIndex(host, "@")+1:]
		}
	}
	return strings.Join(words, " ")
}

// download runs d unless it has lately. Once it has succeeded, a later failure is only logged.
func (s *Server) download(ctx context.Context, l *process.Launch, d *download, server *view) error {
	if d.args == nil {
		return nil
	}
	lock := flock.New(filepath.Join(s.Folder(), "download.lock"))
	if _, err := lock.TryLockContext(ctx, lockInterval); err != nil {
		return err
	}
	defer lock.Close()
	done := filepath.Join(s.Folder(), fmt.Sprintf("downloaded-%.8x", sha256.Sum256(fmt.Append(nil, l.Path, d.args, d.sources))))
	cached, _ := os.ReadDir(filepath.Join(s.Folder(), packagesFolder))
	info, err := os.Stat(done)
	switch {
	case err != nil || len(cached) == 0:
		if err := s.fetch(ctx, l, d, server); err != nil {
			return err
		}
	case time.Since(info.ModTime()) < refreshAfter:
		return nil
	default:
		limited, cancel := context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
		if err := s.fetch(limited, l, d, server); err != nil {
			s.Host.Log.Warn("the server runs with the packages that it has", "connection", s.Key, "error", err)
		}
	}
	return os.WriteFile(done, []byte(time.Now().Format(time.RFC3339)), 0o600)
}

// A downloadError is the launcher's failure, not the sandbox's or the server's, so it wraps nothing.
type downloadError struct{ error }

func (s *Server) fetch(ctx context.Context, l *process.Launch, d *download, server *view) error {
	v, err := s.newView(l, downloadHome, downloadTemp, packagesFolder)
	if err != nil {
		return err
	}
	// The server's view knows which links the server could have made, so the program is found there.
	d.reach(server)
	v.links = server.links
	for _, g := range server.grants {
		if g.origin == implied {
			v.grants = append(v.grants, g)
		}
	}
	bare := *l
	bare.Given = nil
	j := &job{path: l.Path, args: d.args, view: v, env: environment(&bare, v.own, downloadHome, downloadTemp)}
	j.dir = j.env["HOME"]
	maps.Copy(j.env, d.env)
	server.grantProgram(l, l.Path, nil, j.env)
	j.network = slices.DeleteFunc(slices.Concat(d.reach(server), s.Settings.Network), func(item string) bool {
		return strings.HasPrefix(item, config.SocketPrefix)
	})

	began := time.Now()
	p, err := s.run(ctx, l, j)
	if err != nil {
		return err
	}
	defer p.Stop()
	defer context.AfterFunc(ctx, p.Stop)()
	p.Stdin.Close()
	_, _ = io.Copy(io.Discard, p.Stdout) // the status says how it went
	if err := p.Wait(); err != nil {
		advice := cmp.Or(s.Report(began).Advice(), "check the package's name; a registry's token goes in the server's env")
		return downloadError{fmt.Errorf("%s could not download the server (%w): %s; %s", filepath.Base(l.Path), err, p.StderrTail(), advice)}
	}
	return nil
}
