//go:build unix

package process

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// timeout only ends a test that has failed.
const timeout = 20 * time.Second

// Each script prints a line when it is ready, and leaves a grandchild that
// ignores stdin.
const (
	family   = `sleep 60 & echo ready; wait`
	stubborn = `trap '' TERM; ` + family
)

func TestMain(m *testing.M) {
	if script := os.Getenv("PROCESS_TEST_BROKER"); script != "" {
		actAsBroker(script)
	}
	goleak.VerifyTestMain(m)
}

// actAsBroker starts children, says so, and waits to be killed.
func actAsBroker(script string) {
	var s Supervisor
	for range 3 {
		p, err := s.Start(shell(script))
		if err != nil {
			panic(err)
		}
		_, _ = bufio.NewReader(p.Stdout).ReadString('\n')
	}
	if os.Getenv("PROCESS_TEST_KILL_WATCHER") != "" {
		w := s.guard.watcher
		_ = w.process.Kill()
		<-w.done
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

func shell(script string) Spec { return Spec{Command: "sh", Args: []string{"-c", script}} }

func start(t *testing.T, spec Spec) *Process {
	t.Helper()
	s := new(Supervisor)
	t.Cleanup(s.Close)
	p, err := s.Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	if err := p.Stdout.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		t.Fatalf("stdout is not pollable: %v", err)
	}
	return p
}

func line(t *testing.T, r io.Reader) string {
	t.Helper()
	text, err := bufio.NewReader(r).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSuffix(text, "\n")
}

// lifeline makes a script and all its descendants hold a FIFO open, which thus
// reads as ended exactly when none of them is left. Call alive once it runs.
func lifeline(t *testing.T, script string) (held string, alive func(wait time.Duration) bool) {
	path := filepath.Join(t.TempDir(), "lifeline")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { syscall.Close(fd) })
	return fmt.Sprintf("exec 9>'%s'; %s", path, script), func(wait time.Duration) bool {
		for deadline := time.Now().Add(wait); ; time.Sleep(5 * time.Millisecond) {
			if n, _ := syscall.Read(fd, make([]byte, 1)); n == 0 {
				return false
			}
			if time.Now().After(deadline) {
				return true
			}
		}
	}
}

func TestStopEscalatesOnlyAsFarAsNeeded(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ script, exit, stderr string }{
		"leaves at end of input": {`sleep 60 & echo ready; cat`, "<nil>", ""},
		"uses its grace":         {`trap 'echo saved >&2; exit 7' TERM; ` + family, "exit status 7", "saved"},
		"is suspended":           {`sleep 60 & echo ready; kill -STOP $$`, "signal: terminated", ""},
		"ignores SIGTERM":        {stubborn, "signal: killed", ""},
		"grandchild ignores it":  {`trap '' TERM; sleep 60 & echo ready; cat`, "<nil>", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			script, alive := lifeline(t, tc.script)
			p := start(t, shell(script))
			line(t, p.Stdout)
			if !alive(0) {
				t.Fatal("the lifeline is not held")
			}
			p.Stop()
			if alive(0) {
				t.Error("a process outlived Stop")
			}
			if got := fmt.Sprint(p.Wait()); got != tc.exit || p.StderrTail() != tc.stderr {
				t.Errorf("ended with %q and stderr %q", got, p.StderrTail())
			}
		})
	}
}

func TestExitCleansUpAndKeepsOutput(t *testing.T) {
	script, alive := lifeline(t, `sleep 60 & echo result; printf 'a\n\n\033[31mb\033[0m\r\nno newline' >&2; exit 3`)
	spec := shell(script)
	var lines []string
	spec.OnStderr = func(line string) { lines = append(lines, line) }
	p := start(t, spec)
	var exit *exec.ExitError
	if err := p.Wait(); !errors.As(err, &exit) || exit.ExitCode() != 3 {
		t.Errorf("Wait = %v", err)
	}
	if out, err := io.ReadAll(p.Stdout); string(out) != "result\n" || err != nil {
		t.Errorf("stdout = %q, %v", out, err)
	}
	if alive(timeout) {
		t.Error("the grandchild is left")
	}
	p.Stop()
	if !slices.Equal(lines, []string{"a", "b", "no newline"}) || p.StderrTail() != "a\nb\nno newline" {
		t.Errorf("lines %q, tail %q", lines, p.StderrTail())
	}
}

func TestNothingOutlivesAKilledBroker(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		script, env string
		sign        int
	}{
		"process":             {family, "", 1},
		"group":               {family, "", -1},
		"stubborn children":   {stubborn, "", -1},
		"watcher killed once": {family, "1", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			script, alive := lifeline(t, tc.script)
			broker := exec.Command(os.Args[0])
			broker.Env = append(os.Environ(), "PROCESS_TEST_BROKER="+script, "PROCESS_TEST_KILL_WATCHER="+tc.env)
			broker.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			_, _ = broker.StdinPipe()
			out, _ := broker.StdoutPipe()
			if err := broker.Start(); err != nil {
				t.Fatal(err)
			}
			line(t, out)
			if !alive(0) {
				t.Error("the lifeline is not held")
			}
			_ = syscall.Kill(tc.sign*broker.Process.Pid, syscall.SIGKILL)
			_ = broker.Wait()
			if alive(timeout) {
				t.Error("a process outlived the broker")
			}
		})
	}
}

func TestWatcherSparesAGroupThatWasRemoved(t *testing.T) {
	var input strings.Builder
	var children []*Process
	for range 3 {
		p := start(t, shell("cat"))
		children = append(children, p)
		fmt.Fprintf(&input, "+ %d\n", p.Pid())
	}
	fmt.Fprintf(&input, "- %d\n- %[1]d\n", children[1].Pid())
	watcher := exec.Command("/bin/sh", "-c", watcherScript, "watcher", "0")
	watcher.Stdin = strings.NewReader(input.String())
	_ = watcher.Run()
	fmt.Fprintln(children[1].Stdin, "still here")
	if line(t, children[1].Stdout) != "still here" || children[0].Wait() == nil || children[2].Wait() == nil {
		t.Error("the wrong groups were signalled")
	}
}

func TestManyChildrenCostNoThreadsAndCloseStopsThem(t *testing.T) {
	const count = 40
	var s Supervisor
	script, alive := lifeline(t, "echo ready; exec cat")
	threads := pprof.Lookup("threadcreate").Count()
	for range count {
		p, err := s.Start(shell(script))
		if err != nil {
			t.Fatal(err)
		}
		line(t, p.Stdout)
	}
	if grown := pprof.Lookup("threadcreate").Count() - threads; runtime.GOOS == "linux" && grown >= count {
		t.Errorf("%d new threads for %d children", grown, count)
	}
	s.Close()
	if _, err := s.Start(shell("cat")); alive(0) || !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: alive %v, Start %v", alive(0), err)
	}
}

func write(t *testing.T, path, text string, mode os.FileMode) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), mode)); err != nil {
		t.Fatal(err)
	}
}

func TestLookup(t *testing.T) {
	home := t.TempDir()
	for _, version := range []string{"v9.0.0", "v20.1.0", "v22.3.0"} {
		bin := filepath.Join(home, ".nvm/versions/node", version, "bin")
		write(t, bin+"/some-npx", "#!/usr/bin/env some-node\n", 0o700)
		write(t, bin+"/some-node", "#!/bin/sh\necho "+version+"\n", 0o700)
	}
	write(t, home+"/my app/bin/server", "#!/bin/sh\necho \"${PWD##*/} $SET$PROCESS_TEST_KEY\"\n", 0o700)
	t.Setenv("PROCESS_TEST_KEY", "leaked")
	check := func(command, cwd, path, want string) {
		t.Helper()
		p := start(t, Spec{Command: command, Cwd: cwd, Env: map[string]string{"HOME": home, "NVM_DIR": "", "PATH": path, "SET": "set"}})
		if got := line(t, p.Stdout); got != want {
			t.Errorf("%s printed %q, want %q", command, got, want)
		}
	}
	check("some-npx", "", "/usr/bin:/bin", "v22.3.0")
	check("~/.nvm/versions/node/v9.0.0/bin/some-npx", "", "/usr/bin:/bin", "v9.0.0")
	check("./bin/server", "~/my app", "", "my app set")
	check("server", "~/my app", "bin", "my app set")
	write(t, home+"/.nvm/alias/default", "20\n", 0o600)
	check("some-npx", "", "", "v20.1.0")
}

func TestErrorsNameTheFix(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/plain.js", "", 0o600)
	write(t, dir+"/text", "echo\n", 0o700)
	write(t, dir+"/venv", "#!/no/such/python\n", 0o700)
	write(t, dir+"/script", "#!/usr/bin/env no-such-node\n", 0o700)
	var s Supervisor
	defer s.Close()
	for want, spec := range map[string]Spec{
		"command is empty":  {Command: " "},
		"not found on PATH": {Command: "no-such-program"},
		`keep "npx" in`:     {Command: "npx -y server --key=hunter2"},
		`keep "/bin/sh" in`: {Command: "/bin/sh /srv/run hunter2"},
		"correct the path":  {Command: dir + "/my app/run"},
		"is a folder":       {Command: dir},
		"chmod +x":          {Command: "plain.js", Env: map[string]string{"PATH": dir}},
		"add a #! line":     {Command: dir + "/text"},
		`"/no/such/python"`: {Command: dir + "/venv"},
		`"no-such-node"`:    {Command: dir + "/script"},
		"create it":         {Command: "sh", Cwd: dir + "/missing"},
		"give a folder":     {Command: "sh", Cwd: dir + "/text"},
		"argument 1 holds":  {Command: "sh", Args: []string{"hunter2\x00"}},
		"its value apart":   {Command: "sh", Env: map[string]string{"KEY=hunter2": ""}},
		"a valid pattern":   {Command: "sh", InheritEnv: []string{"AWS_["}},
	} {
		if _, err := s.Start(spec); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error with %q and no secret", err, want)
		}
	}
}

func BenchmarkStartAndStop(b *testing.B) {
	var s Supervisor
	defer s.Close()
	for b.Loop() {
		p, err := s.Start(Spec{Command: "cat"})
		if err != nil {
			b.Fatal(err)
		}
		p.Stop()
	}
}

// bareSandbox holds nothing that it would have to release.
type bareSandbox struct{}

func (bareSandbox) Start(ctx context.Context, l *Launch) (*Process, error) {
	return l.Run(exec.CommandContext(ctx, l.Path, l.Args...), nil)
}

func TestOnlyAConfinedChildHasTheLongerGrace(t *testing.T) {
	for want, sandbox := range map[time.Duration]Sandbox{termGrace: nil, confinedGrace: bareSandbox{}} {
		spec := shell("read line")
		spec.Sandbox = sandbox
		if got := start(t, spec).grace; got != want {
			t.Errorf("with the sandbox %v: got %v, want %v", sandbox, got, want)
		}
	}
}
