package conformance

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/wfmcp/wfmcp/host"
	"github.com/wfmcp/wfmcp/internal/mcptest"
)

// clientVariable makes the test binary the suite's client, and names the
// program that it puts behind a broker.
const clientVariable = "WFMCP_CONFORMANCE_CLIENT"

func TestMain(m *testing.M) {
	client := os.Getenv(clientVariable)
	if client == "" {
		os.Exit(m.Run())
	}
	if err := drive(context.Background(), client, os.Args[len(os.Args)-1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// drive runs go-sdk's client against a broker whose one upstream is the suite's server.
func drive(ctx context.Context, client, url string) error {
	config, err := host.ParseConfig(mcptest.Config(mcptest.Servers{"up": {"url": url}}), "json")
	if err != nil {
		return err
	}
	broker, err := host.New(ctx, config, host.Options{StateDir: os.Getenv("WFMCP_STATE_DIR"), Log: os.Stderr})
	if err != nil {
		return err
	}
	server := httptest.NewServer(broker.Handler())
	defer server.Close()
	defer broker.Close()
	cmd := exec.CommandContext(ctx, client, server.URL+"/mcp/c/up")
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// These are all the scored scenarios that need no OAuth.
func TestClientSuite(t *testing.T) {
	t.Parallel()
	mcptest.NodeModules(t)
	client := reference(t, "everything-client")
	for version, scenarios := range map[string][]string{
		mcptest.Legacy: {"initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"},
		mcptest.Modern: {
			"tools_call", "request-metadata", "sep-2322-client-request-state", "http-standard-headers",
			"http-custom-headers", "http-invalid-tool-headers", "json-schema-ref-no-deref",
		},
	} {
		for _, scenario := range scenarios {
			t.Run(version+" "+scenario, func(t *testing.T) {
				cmd := official(t, "conformance", "client", "--command", os.Args[0], "--scenario", scenario, "--spec-version", version, "--timeout", "90000")
				cmd.Env = append(cmd.Env, clientVariable+"="+client, "WFMCP_STATE_DIR="+mcptest.StateDir(t))
				out := mcptest.Run(t, cmd)
				// The suite exits with 1 on a mere warning too, such as for a
				// retry that a busy machine made late.
				mcptest.Contains(t, out.Stdout+out.Stderr, ", 0 failed,")
				if scored := passed.FindStringSubmatch(out.Stdout + out.Stderr); scored == nil || scored[1] != scored[2] || scored[1] == "0" {
					t.Errorf("the scenario did not pass:\n%s%s", out.Stdout, out.Stderr)
				}
			})
		}
	}
}

var passed = regexp.MustCompile(`Passed: (\d+)/(\d+)`)
