package store

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/internal/mcptest"
	"github.com/wfmcp/wfmcp/internal/pgtest"
)

func TestABadURLIsExplainedWithoutItsPassword(t *testing.T) {
	good := pgtest.URL(t)
	_, server, _ := strings.Cut(good, "@")
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	closed := must(net.Listen("tcp", "127.0.0.1:0"))
	closed.Close()
	for url, want := range map[string]string{
		"mysql://u:hunter2@" + server:                                             "must have the form",
		"password=hunter2":                                                        "must have the form",
		"postgres://u:hunter2%zz@" + server:                                       "percent-encode",
		"postgres://u:1/hunter2@" + server:                                        "percent-encode",
		"postgres://u:x@hunter2@" + server:                                        "percent-encode",
		"postgres://u:hunter2@" + server + "d":                                    "sslmode is invalid",
		"postgres://wfmcp:hunter2@" + server:                                      "check the user and password",
		"postgres://wfmcp@" + server + "&password=hunter2":                        "check the user and password",
		strings.Replace(good, "/test_", "/no_", 1):                                "create it with createdb",
		fmt.Sprintf("postgres://u:hunter2@%s/d", closed.Addr()):                   "cannot be reached",
		fmt.Sprintf("postgres://u:hunter2@%s/d?connect_timeout=1", silent.Addr()): "cannot be reached",
	} {
		_, err := Connect(t.Context(), url)
		if err == nil || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), pgtest.Password) {
			t.Fatalf("%s: %v", url, err)
		}
		t.Log(err)
		mcptest.Contains(t, err.Error(), want)
	}
}
