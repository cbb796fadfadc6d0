package store

import (
	"testing"
	"time"
)

func TestOnlyACallerInGoodStandingGetsALink(t *testing.T) {
	ctx, s, now := t.Context(), open(t, t.TempDir()), time.Now()
	for _, name := range []string{"active", "revoked", "returned"} {
		check(s.NoteCaller(ctx, Caller{Name: name, Created: now}))
	}
	check(s.RevokeCaller(ctx, "revoked", now))
	check(s.RevokeCaller(ctx, "returned", now))
	check(s.NoteCaller(ctx, Caller{Name: "returned", Created: now.Add(time.Second)}))
	for name, want := range map[string]bool{"active": true, "returned": true, "revoked": false, "removed": false} {
		check(s.PutLoginLink(ctx, LoginLink{Digest: name, Principal: name, Expires: now.Add(time.Hour)}))
		if _, found, err := s.LoginLink(ctx, name); found != want || err != nil {
			t.Errorf("%s: found is %v, with the error %v", name, found, err)
		}
	}
}
