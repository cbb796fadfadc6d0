package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/wfmcp/wfmcp/internal/protocol"
	"github.com/wfmcp/wfmcp/internal/wire"
)

const (
	sessions, principals = 5000, 200
	sessionServices      = 5
	// openers is how many clients connect at once.
	openers = 4
)

// inParallel does a job for each number below n.
func inParallel(n int, job func(int) error) error {
	var errs [openers]error
	var working sync.WaitGroup
	for worker := range errs {
		working.Go(func() {
			for i := worker; i < n && errs[worker] == nil; i += openers {
				errs[worker] = job(i)
			}
		})
	}
	working.Wait()
	return cmp.Or(errs[:]...)
}

// measureSessions finds what an idle client costs, which has shaken hands and listed.
func measureSessions(s *site) error {
	if _, err := s.discover(sessionServices, nil); err != nil {
		return err
	}
	tokens := make([]string, principals)
	err := inParallel(principals, func(i int) (err error) {
		tokens[i], err = s.token(fmt.Sprint("person", i))
		return err
	})
	if err != nil {
		return err
	}
	for _, kind := range []idler{
		{what: "with no connection open"},
		{what: "with its GET stream open", stream: true},
		{what: "with its GET stream, and a connection kept for POSTs", stream: true, kept: true},
	} {
		each, err := kind.measure(s, tokens)
		if err != nil {
			return fmt.Errorf("a session %s: %w", kind.what, err)
		}
		show("A session "+kind.what, each/kilobyte, 50, "KB")
	}
	return s.expectStarts(0)
}

// An idler is a kind of client.
type idler struct {
	what         string
	stream, kept bool
}

func (kind idler) measure(s *site, tokens []string) (float64, error) {
	p, err := s.serveHTTP()
	if err != nil {
		return 0, err
	}
	defer p.stop()
	ctx, hangUp := context.WithCancel(s.ctx)
	defer hangUp()
	list, err := caller(newHTTPClient(ctx, p.url, tokens[0]).call).open()
	if err != nil {
		return 0, err
	}
	before, err := p.resident()
	if err = errors.Join(err, checkList(list, sessionServices, true)); err != nil {
		return 0, err
	}
	clients := make([]*httpClient, sessions)
	err = inParallel(sessions, func(i int) error {
		clients[i] = newHTTPClient(ctx, p.url, tokens[i%principals])
		return kind.connect(clients[i], list)
	})
	if err = errors.Join(err, s.pause(restTime)); err != nil {
		return 0, err
	}
	after, err := p.resident()
	// None may have been dropped to make room.
	return (after - before) / sessions, errors.Join(err, inParallel(sessions, func(i int) error {
		defer clients[i].client.CloseIdleConnections()
		reply, err := clients[i].call(wire.NewRequest(protocol.Ping, nil))
		if err == nil && reply.Result() == nil {
			err = fmt.Errorf("a session has ended: %.200s", reply.Bytes())
		}
		return err
	}))
}

// connect leaves a stream open until the client's context ends.
func (kind idler) connect(c *httpClient, want *wire.Message) error {
	if err := caller(c.call).greet(); err != nil {
		return err
	}
	if kind.stream {
		response, err := c.do(http.MethodGet, nil) //nolint:bodyclose // see above
		if err != nil {
			return err
		} else if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the GET was answered %s", response.Status)
		}
	}
	list, err := c.call(listRequest())
	if err == nil && !bytes.Equal(list.Result(), want.Result()) {
		err = fmt.Errorf("a wrong list: %.200s", list.Bytes())
	}
	if !kind.kept {
		c.client.CloseIdleConnections()
	}
	return err
}
