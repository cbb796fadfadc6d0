package abi

import (
	"errors"
	"io/fs"
	"testing"
)

func TestAStatusIsItsCodeAlone(t *testing.T) {
	codes := []Code{Denied, Invalid, NotFound, Limit, Unreachable, Unauthorized, Failed}
	for _, code := range codes {
		for _, other := range codes {
			if errors.Is(&status{Code: code}, other) != (code == other) {
				t.Errorf("%s is %s, or is not itself", code, other)
			}
		}
		if errors.Is(&status{Code: code}, fs.ErrNotExist) != (code == NotFound) || errors.Is(&status{Code: "later"}, code) != (code == Failed) {
			t.Errorf("%s is mistaken", code)
		}
	}
}
