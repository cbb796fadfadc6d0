package pdk_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/pdk"
)

func TestOutsideTheSandboxTheHostFails(t *testing.T) {
	if _, err := pdk.ReadFile("pdk.go"); !errors.Is(err, pdk.ErrFailed) || !strings.Contains(err.Error(), "pdktest") {
		t.Errorf("got %v", err)
	}
}
