package auth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/platform/store"
)

const (
	challengesKey = "challenges"
	// loginLifetime is how long a person has for a login.
	loginLifetime = 15 * time.Minute
	maxPrompts    = 32
	maxAnswer     = 64 << 10
)

var errOtherLogin = errors.New("this address belongs to another login")

// A flow is a login in progress.
type flow struct {
	RedirectURI string `json:"redirect_uri"`
	State       string `json:"state"`
	// Step is nil once the login is done.
	Step *step `json:"step"`
}

// HasLogin reports whether the plugin has a login for a person to go through.
func (a *Account) HasLogin(ctx context.Context) (bool, error) {
	c := a.conn
	if c.Auth.Plugin == "" {
		return true, nil // OAuth, which is not loaded until it is needed
	}
	if known := c.hasLogin.Load(); known != nil {
		return *known, nil
	}
	release := c.Hold()
	defer release()
	description, err := a.call(ctx, ExportDescribe, request{})
	if err != nil {
		return false, err
	}
	begins, err := a.guests.Has(ctx, ExportBegin)
	if err != nil {
		return false, err
	}
	has := begins && !description.NoLogin
	c.hasLogin.Store(&has)
	return has, nil
}

// startOver is the login of a plugin that has none. Every process drops the credential
// and its sessions, as a helper may now give another person's, and this one gets the next.
func (a *Account) startOver(ctx context.Context) error {
	s := a.conn.service
	if err := a.record(context.WithoutCancel(ctx), nil); err != nil {
		return err
	}
	if err := s.sync(ctx); err != nil {
		return err
	}
	if err := a.conn.Account(a.principal).Ready(ctx); err != nil {
		return errors.New(s.Scrub(err.Error()))
	}
	a.publishAsked(ctx, events.AuthLoggedIn, nil)
	return nil
}

// begin starts a login, whose browser is to come back to redirectURI.
func (a *Account) begin(ctx context.Context, redirectURI string) (*flow, error) {
	f := &flow{RedirectURI: redirectURI, State: rand.Text()}
	return f, a.advance(ctx, f, ExportBegin, progress{Challenges: a.challenges(ctx)})
}

// answer goes on from a step that has prompts, or only waits.
func (a *Account) answer(ctx context.Context, f *flow, answers map[string]string) error {
	var secrets []string
	for _, p := range f.Step.Prompts {
		if len(answers[p.Name]) > maxAnswer {
			return errTooLong(p.Label)
		} else if p.Secret {
			secrets = append(secrets, secretsIn(answers[p.Name])...)
		}
	}
	a.conn.service.KeepSecret("answers/"+a.id, secrets...)
	return a.advance(ctx, f, ExportFinish, progress{Answers: answers})
}

// owns reports whether a redirect is the one that the flow waits for.
func (f *flow) owns(query url.Values) bool {
	return subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(f.State)) == 1
}

// redirected goes on from a step that sent the browser away, with a query that
// the flow owns.
func (a *Account) redirected(ctx context.Context, f *flow, query url.Values) error {
	callback := map[string]string{}
	for name, values := range query {
		if len(values) > 1 {
			return fmt.Errorf("the redirect has %.40q twice; log in again", name)
		}
		callback[name] = values[0]
	}
	return a.advance(ctx, f, ExportFinish, progress{Callback: callback})
}

// advance gives the flow its next step, or else records the login. No refresh
// runs meanwhile, since either may replace the plugin's secrets.
func (a *Account) advance(ctx context.Context, f *flow, export string, p progress) error {
	s := a.conn.service
	release, err := s.lease(ctx, a.id)
	if err != nil {
		return err
	}
	p.RedirectURI, p.State = f.RedirectURI, f.State
	call := request{Login: &p}
	if f.Step != nil {
		call.Carry = f.Step.Carry
	}
	reply, err := a.call(ctx, export, call)
	if err == nil && reply.Step != nil {
		err = a.conn.checkStep(reply.Step)
	} else if err == nil {
		err = a.record(context.WithoutCancel(ctx), reply.Credential)
	}
	release()
	if err != nil {
		a.publishAsked(ctx, events.AuthFailed, err)
		return errors.New(s.Scrub(err.Error()))
	}
	f.Step = reply.Step
	if f.Step != nil {
		return nil
	}
	a.publishAsked(ctx, events.AuthLoggedIn, nil)
	return s.sync(ctx)
}

func (c *Connection) checkStep(s *step) error {
	u, err := url.Parse(s.URL)
	switch {
	// Any other scheme would have the browser run a program or open a file.
	case s.URL != "" && (err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == ""):
		return fmt.Errorf("%s asks to open an address that is no http or https URL", c.Plugin)
	case s.Callback && (s.URL == "" || s.Prompts != nil):
		return fmt.Errorf("%s waits for a callback, which needs a url and no prompts", c.Plugin)
	case len(s.Prompts) > maxPrompts:
		return fmt.Errorf("%s asks more than %d questions", c.Plugin, maxPrompts)
	}
	return nil
}

// record makes a login known to every process. The credential may be nil.
func (a *Account) record(ctx context.Context, c *credential) error {
	s := a.conn.service
	login := store.Login{Account: a.id, Principal: a.principal, Identity: rand.Text(), Revision: rand.Text()}
	if c != nil {
		if c.Identity != "" {
			login.Identity = s.digest(a.id, c.Identity)
		}
		h, err := a.hold(*c, login.Revision)
		if err != nil {
			return err
		}
		if err := a.save(ctx, h); err != nil {
			return err
		}
	}
	if err := s.Vault.Plain(a.own()).Delete(ctx, challengesKey); err != nil {
		return err
	}
	return s.Store.PutLogin(ctx, login)
}

// LoggedIn reports whether the account has a login, good or not.
func (a *Account) LoggedIn() bool { return a.identity != "" }

// Logout deletes the login and all that the plugin keeps for it, once the plugin
// has had its chance to revoke them. Its failure to is returned as a warning.
func (a *Account) Logout(ctx context.Context) (warning, err error) {
	s := a.conn.service
	release, err := s.lease(ctx, a.id)
	if err != nil {
		return nil, err
	}
	if a.LoggedIn() {
		if _, err := a.call(ctx, ExportLogout, request{}); err != nil {
			warning = errors.New(s.Scrub(err.Error()))
		}
	}
	ctx = context.WithoutCancel(ctx)
	err = errors.Join(s.Store.DeleteLogin(ctx, a.id), s.Vault.Secret(a.own()).Clear(ctx), s.Vault.Plain(a.own()).Clear(ctx),
		a.secret.Clear(ctx), a.keyValue.Clear(ctx))
	release()
	if err != nil {
		return warning, err
	}
	if a.LoggedIn() {
		a.publishAsked(ctx, events.AuthLoggedOut, nil)
	}
	return warning, s.sync(ctx)
}

// challenges returns what the server has asked for since the last login, oldest
// first. A login can do without them.
func (a *Account) challenges(ctx context.Context) (all []string) {
	if data, found, _ := a.conn.service.Vault.Plain(a.own()).Get(ctx, challengesKey); found {
		_ = json.Unmarshal(data, &all) // written below
	}
	return all
}

// noteChallenges leaves challenges for the login, which another process may run.
func (a *Account) noteChallenges(ctx context.Context, challenges []string) {
	s, before := a.conn.service, a.challenges(ctx)
	all := slices.Clone(before)
	for _, challenge := range challenges {
		challenge = s.Scrub(challenge) // it may quote the token that it refuses
		all = append(slices.DeleteFunc(all, func(old string) bool { return old == challenge }), challenge)
	}
	if slices.Equal(all, before) {
		return
	}
	data, _ := json.Marshal(all[max(0, len(all)-maxChallenges):]) // strings only
	if err := s.Vault.Plain(a.own()).Put(ctx, challengesKey, data); err != nil && ctx.Err() == nil {
		s.Log.Warn("cannot store the server's challenge", "connection", a.conn.Key, "error", err)
	}
}
