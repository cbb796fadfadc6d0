package logging

import "testing"

func TestEachLineOfASecretIsScrubbed(t *testing.T) {
	var s Secrets
	s.Set("config", "{\r\n  ann\r\n  hunter2\r\n}")
	for line, want := range map[string]string{"the password is hunter2": "the password is [redacted]", "ann has sent {}": "ann has sent {}"} {
		if got := s.Scrub(line); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAKnownSecretDoesNotUncoverAnother(t *testing.T) {
	var s Secrets
	s.Set("config", "password", "one two")
	for line, want := range map[string]string{
		"login password=hunter2 failed": "login [redacted]=[redacted] failed",
		"token=one two":                 "token=[redacted]",
		"token=hunter2":                 "token=hunter2",
	} {
		if got := s.ScrubMessage(line); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
