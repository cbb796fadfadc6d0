package auth

import (
	"context"
	_ "embed" // the page
	"encoding/json"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

const (
	flowKey      = "flow"
	callbackName = "callback"
	maxFormBytes = 1 << 20
)

//go:embed page.html
var pageText string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageText)) })

type page struct {
	Title, Text string
	// Self is where the forms go.
	Self                string
	Connect, Disconnect bool
	Step                *step
}

func render(w http.ResponseWriter, status int, p page) {
	protect(w)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = pageTemplate().Execute(w, p) // fails only when the browser has gone
}

// protect keeps a page, and the secret in its address, from other sites.
func protect(w http.ResponseWriter) {
	h := w.Header()
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
}

func failure(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if errors.Is(err, errNoLink) {
		status = http.StatusNotFound
	}
	render(w, status, page{Title: "That did not work", Text: err.Error()})
}

// ServeHTTP serves the pages under LinkPath. The link is all that admits a
// visitor, and fetching it changes nothing, since chat programs fetch links.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch secret := strings.TrimPrefix(r.URL.Path, LinkPath); {
	case r.Method != http.MethodGet && r.Method != http.MethodPost:
		w.Header().Set("Allow", "GET, POST")
		w.WriteHeader(http.StatusMethodNotAllowed)
	case secret == callbackName:
		err = s.serveCallback(w, r)
	default:
		err = s.serveLink(w, r, secret)
	}
	if err != nil {
		failure(w, err)
	}
}

// A visitor is a browser that holds a link.
type visitor struct {
	*Account
	w      http.ResponseWriter
	secret string
}

func (s *Service) serveLink(w http.ResponseWriter, r *http.Request, secret string) error {
	ctx := r.Context()
	a, err := s.linked(ctx, secret)
	if err != nil {
		return err
	}
	v := visitor{a, w, secret}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		return err
	}
	switch r.PostForm.Get("action") {
	case "connect":
		f, err := a.begin(ctx, s.BaseURL()+LinkPath+callbackName)
		if err != nil {
			return err
		}
		return v.proceed(ctx, f)
	case "answer":
		f, err := v.flow(ctx)
		if err != nil {
			return err
		} else if f.Step.Callback {
			return errOtherLogin
		}
		answers := map[string]string{}
		for _, p := range f.Step.Prompts {
			answers[p.Name] = strings.TrimSpace(strings.ReplaceAll(r.PostForm.Get("answer."+p.Name), "\r\n", "\n"))
		}
		if err := a.answer(ctx, f, answers); err != nil {
			return err
		}
		return v.proceed(ctx, f)
	case "disconnect":
		warning, err := a.Logout(ctx)
		if err != nil {
			return err
		} else if warning != nil {
			s.Log.Warn("a login was deleted but not revoked", "connection", a.conn.Key, "error", warning)
		}
	}
	v.overview()
	return nil
}

// serveCallback takes a redirect only from the browser that began the login, so
// that nobody can be sent straight to the provider in another's name.
func (s *Service) serveCallback(w http.ResponseWriter, r *http.Request) error {
	ctx, query := r.Context(), r.URL.Query()
	cookie, err := r.Cookie(s.cookieName(query.Get("state")))
	if err != nil {
		return errors.New("this login was not begun in this browser, or has expired; open your link again")
	}
	a, err := s.linked(ctx, cookie.Value)
	if err != nil {
		return err
	}
	v := visitor{a, w, cookie.Value}
	f, err := v.flow(ctx)
	if err != nil {
		return err
	} else if !f.Step.Callback || !f.owns(query) {
		return errOtherLogin
	}
	v.setCookie(f, -1)
	if err := s.Vault.Secret(a.own()).Delete(ctx, flowKey); err != nil { // a redirect is good once
		return err
	}
	if err := a.redirected(ctx, f, query); err != nil {
		return err
	}
	return v.proceed(ctx, f)
}

func (s *Service) cookieName(state string) string { return "wfmcp_login_" + s.digest(state)[:12] }

func (v visitor) setCookie(f *flow, seconds int) {
	callback, _ := url.Parse(f.RedirectURI) // made from the broker's own address
	http.SetCookie(v.w, &http.Cookie{
		Name: v.conn.service.cookieName(f.State), Value: v.secret, Path: callback.Path, MaxAge: seconds,
		HttpOnly: true, Secure: callback.Scheme == "https", SameSite: http.SameSiteLaxMode,
	})
}

// flow returns the login in progress. It is in the store, since another process
// may have served the page before.
func (v visitor) flow(ctx context.Context) (*flow, error) {
	data, found, err := v.conn.service.Vault.Secret(v.own()).Get(ctx, flowKey)
	if err != nil {
		return nil, err
	} else if !found {
		return nil, errors.New("no login is in progress; open your link again")
	}
	f := new(flow)
	return f, json.Unmarshal(data, f)
}

// proceed shows the flow's step, or that it is done.
func (v visitor) proceed(ctx context.Context, f *flow) error {
	bucket := v.conn.service.Vault.Secret(v.own())
	if f.Step == nil {
		if err := bucket.Delete(ctx, flowKey); err != nil {
			return err
		}
		v.overview()
		return nil
	}
	data, err := json.Marshal(f)
	if err == nil {
		err = bucket.Put(ctx, flowKey, data)
	}
	switch {
	case err != nil:
		return err
	case f.Step.Callback:
		v.setCookie(f, int(loginLifetime.Seconds()))
		protect(v.w)
		v.w.Header().Set("Location", f.Step.URL)
		v.w.WriteHeader(http.StatusSeeOther)
	default:
		render(v.w, http.StatusOK, page{Title: "Connect " + v.conn.ID, Text: f.Step.Message, Self: v.secret, Step: f.Step})
	}
	return nil
}

func (v visitor) overview() {
	p := page{Self: v.secret, Connect: true, Disconnect: v.conn.Account(v.principal).LoggedIn()}
	if p.Disconnect {
		p.Title = v.conn.ID + " is connected"
		p.Text = "The calls of “" + v.principal + "” reach it with this login. You can close this page."
	} else {
		p.Title = "Connect " + v.conn.ID
		p.Text = "Whatever account you log in with, “" + v.principal + "” will be able to use. " +
			"Go on only if that is you, and your own client gave you this link."
	}
	render(v.w, http.StatusOK, p)
}
