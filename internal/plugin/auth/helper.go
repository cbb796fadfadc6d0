package auth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/process"
)

const (
	maxHelperOutput = 64 << 10
	// outputGrace is how long a descendant of a helper that has exited may hold its stdout.
	outputGrace = time.Second
	// maxStderrShown bounds the end of a helper's stderr that an error quotes.
	maxStderrShown = 1000
)

// A Helper is the command that a plugin with the command grant may have run, with
// the folder and variables of the clients that it is run for.
type Helper struct {
	config.Helper
	// Launch has the folder, and says what is inherited. It names no command.
	Launch process.Spec
	// Digest is the same for launches that give a helper the same to work with.
	Digest string
	// Local is true if those clients are the owner's, who may see the helper's stderr.
	Local bool
}

func (h *Helper) spec(connection, principal string) process.Spec {
	spec := h.Launch
	spec.Env = map[string]string{"WFMCP_CONNECTION": connection}
	if principal != "" {
		spec.Env["WFMCP_PRINCIPAL"] = principal
	}
	maps.Copy(spec.Env, h.Env)
	switch {
	case h.Shell == "":
		spec.Command, spec.Args = h.Words[0], h.Words[1:]
	case runtime.GOOS == "windows":
		// As an argument the line would be quoted in a way that cmd does not undo.
		spec.Env["WFMCP_HELPER"] = h.Shell
		spec.Command, spec.Args = "cmd.exe", []string{"/d", "/c", "%WFMCP_HELPER%"}
	default:
		spec.Command, spec.Args = "/bin/sh", []string{"-c", h.Shell}
	}
	return spec
}

// runHelper returns what the connection's helper prints. No error quotes that.
func (a *Account) runHelper(ctx context.Context) ([]byte, error) {
	s, h := a.conn.service, a.conn.helper.Load()
	ctx, cancel := context.WithTimeoutCause(ctx, h.Timeout,
		fmt.Errorf("it did not finish within %v, and has no terminal to ask at; run it yourself once, or raise wfmcp.auth.config.timeout", h.Timeout))
	defer cancel()
	spec := h.spec(a.conn.ID, a.principal)
	child, err := s.Processes.Start(spec)
	if err != nil {
		return nil, fmt.Errorf("the helper cannot be started: %w", err)
	}
	output, err := readOutput(ctx, child)
	// A helper that traces its own commands prints its variables too.
	s.KeepSecret(a.secretsOwner("helper"), append(secretsIn(string(output)), longEnough(spec.Parent.Credentials(spec))...)...)
	if err == nil {
		return output, nil
	}
	stderr := s.Scrub(child.StderrTail())
	s.Log.Warn("the auth helper failed", "connection", a.conn.Key, "error", err, "stderr", stderr)
	switch {
	case !h.Local:
		return nil, fmt.Errorf("the helper failed: %w; the broker's log has what it said", err)
	case stderr != "":
		stderr = strings.ToValidUTF8(stderr[max(0, len(stderr)-maxStderrShown):], "")
		err = fmt.Errorf("%w: %s", err, strings.ReplaceAll(stderr, "\n", " "))
	}
	return nil, fmt.Errorf("the helper `%.200s` failed: %w", s.Scrub(h.String()), err)
}

// readOutput waits for a child to end, and stops it and its descendants in any case.
// It returns what was printed even with an error.
func readOutput(ctx context.Context, child *process.Process) ([]byte, error) {
	child.Stdin.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	tooMuch := fmt.Errorf("it printed more than %d KiB", maxHelperOutput>>10)
	var output bytes.Buffer
	read := make(chan struct{})
	go func() {
		defer close(read)
		// An error here is Stop closing the pipe.
		if size, _ := output.ReadFrom(io.LimitReader(child.Stdout, maxHelperOutput+1)); size > maxHelperOutput {
			cancel(tooMuch)
		}
	}()
	var err error
	select {
	case <-child.Done():
		err = child.Wait()
		select {
		case <-read:
		case <-time.After(outputGrace):
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	child.Stop()
	<-read
	if errors.Is(context.Cause(ctx), tooMuch) {
		return nil, tooMuch
	}
	return output.Bytes(), err
}

// secretsIn returns a secret text, and those of its lines that may be quoted alone.
func secretsIn(text string) []string {
	const minLine, maxLines = 16, 100
	text = strings.TrimSpace(text)
	secrets := []string{text}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if len(line) >= minLine && line != text && !strings.HasPrefix(line, "-----") && len(secrets) <= maxLines {
			secrets = append(secrets, line)
		}
	}
	return longEnough(secrets)
}
