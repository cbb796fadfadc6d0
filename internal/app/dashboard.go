package app

import (
	"context"
	"net"
	"net/http"
	"slices"

	"github.com/wfmcp/wfmcp/internal/admin"
	"github.com/wfmcp/wfmcp/internal/bundle"
	"github.com/wfmcp/wfmcp/internal/dashboard"
	"github.com/wfmcp/wfmcp/internal/frontend"
	"github.com/wfmcp/wfmcp/internal/plugin"
)

func (a *App) routeDashboard(mux *http.ServeMux) {
	if !a.admin.served {
		mux.HandleFunc(dashboard.Path, func(w http.ResponseWriter, _ *http.Request) {
			frontend.Refuse(w, http.StatusNotFound, "the dashboard is off; start wfmcp serve with --admin")
		})
		return
	}
	mux.Handle(dashboard.Path, dashboard.Handler(dashboard.Options{
		Route: a.broker.Admin(), Request: a.toolRequest, MaxBytes: a.started.Limits.MaxMessageBytes, Admitted: a.admitted,
		Guarded: func(next func(http.ResponseWriter, *http.Request, int)) http.Handler {
			return a.guarded(func(w http.ResponseWriter, r *http.Request, auth bool) {
				status := http.StatusOK
				if auth {
					if _, refusal := a.access.Authenticate(r); refusal != nil {
						a.access.Challenge(w.Header(), r, refusal)
						status = refusal.Status
					}
				}
				next(w, r, status)
			})
		},
	}))
}

// announceDashboard says nothing of an address that no browser can open.
func (a *App) announceDashboard(address net.Addr) {
	if a.admin.served && address.Network() == "tcp" {
		a.log.Info("dashboard", "url", a.scheme()+"://"+address.String()+dashboard.Path)
	}
}

// inventory finds each plugin's signer by the name and the module of its bundle.
func (a *App) inventory(ctx context.Context) (admin.Inventory, error) {
	a.applying.Lock()
	all := admin.Inventory{Plugins: a.plugins.List(), Signers: map[*plugin.Plugin]string{}, Problems: slices.Clone(a.outside.reported)}
	a.applying.Unlock()
	kept, err := a.Bundles().List(ctx)
	for _, k := range kept {
		for _, p := range all.Plugins {
			holds := func(e bundle.Entry) bool { return e.Module.Digest == p.Digest }
			if k.Role != bundle.Previous && p.Origin == "bundle "+k.String() && slices.ContainsFunc(k.Plugins, holds) {
				all.Signers[p] = string(k.Signer)
			}
		}
	}
	return all, err
}
