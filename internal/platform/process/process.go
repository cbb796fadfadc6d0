// Package process starts the programs behind stdio connections and sees to it
// that neither they nor their descendants outlive their use, even when the
// broker itself is killed.
//
// On Unix the unit of clean-up is the process group, so a descendant that
// detaches itself with setsid is its parent's to stop. On Windows it is a Job
// Object.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

const (
	// stdinWait is how long a child has to leave by itself once stdin is closed.
	stdinWait = 500 * time.Millisecond
	// termGrace is the time from SIGTERM to SIGKILL. Package managers need it:
	// a download that is killed outright can leave their cache broken.
	termGrace = 3 * time.Second
	// confinedGrace takes its place for a confined child. Its sandbox's first process sends
	// SIGKILL by itself, also to descendants outside the group, and needs time on a busy machine.
	confinedGrace = 20 * time.Second
	// killWait bounds the wait for a process that the kernel cannot end at once.
	killWait = 2 * time.Second
	// stderrWait bounds the wait for last words while a descendant holds stderr.
	stderrWait = 50 * time.Millisecond
	// maxPoll is the longest pause between two looks at a group that is ending.
	maxPoll = 50 * time.Millisecond
)

// ErrClosed is returned by Start after Close.
var ErrClosed = errors.New("no process can be started: the broker is shutting down")

// Spec says what to start.
type Spec struct {
	// Command is a name to find on the child's PATH, or a path, which may be
	// relative to Cwd or start with "~/".
	Command string
	Args    []string
	// Env is set on top of what the child inherits.
	Env map[string]string
	// Cwd is the child's folder; empty means the broker's.
	Cwd string
	// InheritEnv widens the allow-list of inherited variables, by name or by
	// glob pattern.
	InheritEnv []string
	// Parent has the variables to inherit. Nil stands for the broker's.
	Parent *Parent
	// Private says that the child serves one client, its Parent. It then inherits
	// more than the allow-list: all but credentials, and what the config names for others.
	Private bool
	// Names are the variables that the child's own entry names.
	Names []string
	// ProjectDir, unless it is empty, is the value of ProjectVariable.
	ProjectDir string
	// OnStart, if set, is told the id of each process, before any line of its stderr.
	OnStart func(pid int)
	// OnStderr, if set, receives each non-blank line of stderr, without control
	// characters. Calls do not overlap, and none follows the return of Stop,
	// which it must therefore not call.
	OnStderr func(line string)
	// Stderr, if set, receives a copy of stderr as it is.
	Stderr io.Writer
	// Sandbox, if set, starts the child in place of the Supervisor.
	Sandbox Sandbox
}

// A Supervisor owns child processes. The zero value is ready to use, and its
// methods may be called concurrently. One is enough for a whole program.
type Supervisor struct {
	guard guard

	// life is held for reading by each Start, so that Close misses no child.
	life    sync.RWMutex
	closed  bool
	running sync.Map // set of *Process that have not been stopped
}

// Process is a running child with its descendants. Call Stop to release it,
// also after it has exited by itself.
type Process struct {
	// Stdin and Stdout are the broker's ends of the child's pipes. On Unix they
	// are non-blocking and support deadlines. Stdout stays readable after the
	// exit, until Stop.
	Stdin, Stdout *os.File

	owner  *Supervisor
	cmd    *exec.Cmd
	group  group
	stderr *stderrLog
	// grace is the time from SIGTERM to SIGKILL.
	grace time.Duration
	// release, if set, frees what the child's sandbox holds.
	release func()

	stopOnce sync.Once
	stop     chan struct{} // closed by Stop
	exited   chan struct{} // closed when err is set
	gone     chan struct{} // closed when the whole group has ended
	err      error
}

// Start starts a child in a group of its own. Its errors say how to put the
// spec right, and never repeat an argument or a variable's value.
func (s *Supervisor) Start(spec Spec) (*Process, error) {
	return s.StartContext(context.Background(), spec)
}

// StartContext is Start with a context for what a sandbox does first, such as a
// download. The context has no effect on a child that has started.
func (s *Supervisor) StartContext(ctx context.Context, spec Spec) (*Process, error) {
	if spec.Sandbox != nil {
		return s.startConfined(ctx, spec)
	}
	cmd, err := prepare(spec)
	if err != nil {
		return nil, err
	}
	return s.run(cmd, spec, termGrace, nil)
}

func (s *Supervisor) run(cmd *exec.Cmd, spec Spec, grace time.Duration, release func()) (*Process, error) {
	s.life.RLock()
	defer s.life.RUnlock()
	if s.closed {
		return nil, ErrClosed
	}

	ours, theirs, err := pipes()
	if err != nil {
		return nil, fmt.Errorf("start %q: %w", spec.Command, err)
	}
	defer closeAll(theirs)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	group, err := s.guard.start(cmd)
	if err != nil {
		closeAll(ours)
		return nil, startError(cmd.Path, err)
	}
	if spec.OnStart != nil {
		spec.OnStart(cmd.Process.Pid)
	}

	p := &Process{
		Stdin: ours[0], Stdout: ours[1], stderr: readStderr(ours[2], spec.OnStderr, spec.Stderr),
		owner: s, cmd: cmd, group: group, grace: grace, release: release,
		stop: make(chan struct{}), exited: make(chan struct{}), gone: make(chan struct{}),
	}
	s.running.Store(p, nil)
	go p.reap()
	go p.supervise()
	return p, nil
}

// Close stops all children at once and returns when they are gone.
func (s *Supervisor) Close() {
	s.life.Lock()
	s.closed = true
	s.life.Unlock()

	var stopping sync.WaitGroup
	for p := range s.running.Range {
		stopping.Go(p.(*Process).Stop)
	}
	stopping.Wait()
	s.guard.close()
}

// Pid returns the child's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed when the child has exited, whether or not descendants still
// hold its pipes. By then StderrTail has its last words.
func (p *Process) Done() <-chan struct{} { return p.exited }

// Wait waits for Done. It returns nil for exit status 0, and otherwise an
// *exec.ExitError, which reads "exit status 1" or "signal: killed".
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// StderrTail returns the last few kilobytes of stderr as plain text.
func (p *Process) StderrTail() string { return p.stderr.tail() }

// Stop closes stdin, then sends SIGTERM and at last SIGKILL to what remains of
// the group, each after a wait that ends as soon as it can. It returns when the
// group is gone and the pipes are closed. It may be called more than once.
func (p *Process) Stop() {
	p.stopOnce.Do(func() {
		close(p.stop)
		<-p.gone
		p.Stdout.Close()
		p.stderr.close()
		p.owner.running.Delete(p)
	})
}

func (p *Process) reap() {
	awaitExit(p.Pid())
	p.err = p.cmd.Wait()
	closedWithin(p.stderr.done, stderrWait)
	close(p.exited)
}

// supervise alone signals the group, and never after seeing it empty: from
// then on its id may be someone else's.
func (p *Process) supervise() {
	defer close(p.gone)
	defer p.group.release()
	if p.release != nil {
		defer p.release()
	}
	select {
	case <-p.exited:
	case <-p.stop:
	}
	p.Stdin.Close()
	if closedWithin(p.exited, stdinWait) && p.group.empty() {
		return
	}
	p.group.terminate()
	if p.endedWithin(p.grace) {
		return
	}
	p.group.kill()
	p.endedWithin(killWait)
}

// endedWithin polls, since no system tells when a group's last member has left.
func (p *Process) endedWithin(limit time.Duration) bool {
	deadline := time.Now().Add(limit)
	if !closedWithin(p.exited, limit) {
		return false
	}
	for pause := time.Millisecond; !p.group.empty(); pause = min(2*pause, maxPoll) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func closedWithin(c <-chan struct{}, limit time.Duration) bool {
	select {
	case <-c:
		return true
	case <-time.After(limit):
		return false
	}
}

// pipes returns both sides' ends of stdin, stdout and stderr.
func pipes() (ours, theirs []*os.File, err error) {
	for fd := range 3 {
		our, their, err := os.Pipe()
		if err != nil {
			closeAll(append(ours, theirs...))
			return nil, nil, err
		}
		if fd == 0 {
			our, their = their, our
		}
		ours, theirs = append(ours, our), append(theirs, their)
	}
	return ours, theirs, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
