package process

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A Sandbox starts a child confined, or not at all.
type Sandbox interface {
	Start(context.Context, *Launch) (*Process, error)
}

// A Launch is a spec whose program has been found.
type Launch struct {
	// Path is the program's, and Dir the child's folder. Both are absolute.
	Path, Dir string
	Args      []string
	// Env is what the child would get outside a sandbox, and Given the names in it
	// that its entry sets or asks for.
	Env   map[string]string
	Given []string

	supervisor *Supervisor
	spec       Spec
	finder     finder
}

func (s *Supervisor) startConfined(ctx context.Context, spec Spec) (*Process, error) {
	if spec.Parent == nil {
		spec.Parent = NewParent(os.Environ(), Named{})
	}
	cmd, err := prepare(spec)
	if err != nil {
		return nil, err
	}
	l := &Launch{
		Path: cmd.Path, Args: spec.Args, Env: map[string]string{}, Given: slices.Collect(maps.Keys(spec.Env)),
		supervisor: s, spec: spec, finder: finder{env: environment{windows: spec.Parent.windows, entries: map[string]string{}}, cwd: cmd.Dir},
	}
	l.Dir = l.finder.absolute(".")
	for _, pair := range cmd.Env {
		name, value, _ := strings.Cut(pair, "=")
		l.Env[name] = value
		l.finder.env.set(name, value)
	}
	for _, v := range spec.Parent.variables {
		if spec.Parent.asked(spec.InheritEnv, v) {
			l.Given = append(l.Given, v.name)
		}
	}
	return spec.Sandbox.Start(ctx, l)
}

// Find returns the path of another program as the child would find it, or "".
func (l *Launch) Find(command string) string {
	if isPath(command) {
		return l.finder.executable(l.finder.absolute(command))
	}
	return l.finder.searchIn(l.finder.pathFolders(), command)
}

// Run starts a command as the child, or as a step before it. Once all its processes
// have ended, release is called. It is not called after an error.
func (l *Launch) Run(cmd *exec.Cmd, release func()) (*Process, error) {
	return l.supervisor.run(cmd, l.spec, confinedGrace, release)
}

// Interpreter returns the command that a script's first line names, or "".
func Interpreter(script string) string {
	words := shebang(script)
	if len(words) == 0 {
		return ""
	}
	if programName(words[0]) != "env" {
		return words[0]
	}
	isCommand := func(word string) bool { return !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") }
	if i := slices.IndexFunc(words[1:], isCommand); i >= 0 {
		return words[1+i]
	}
	return ""
}
