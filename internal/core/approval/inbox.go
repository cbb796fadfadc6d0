package approval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/wfmcp/wfmcp/internal/platform/store"
)

const (
	// lease is how long the call of a process that has died is still listed.
	lease = 3 * ProgressInterval
	// storeTimeout bounds each use of the store by a call that waits.
	storeTimeout = 5 * time.Second
)

func recordName(id string) string { return "approval/" + id }

// awaitOperator lists the call in the store, and waits for a decision on it.
func (s *Service) awaitOperator(ctx context.Context, request Request, progress *Progress) (store.Decision, error) {
	decided, forget := s.expect(request.ID)
	defer forget()
	if err := s.put(ctx, request); err != nil {
		return store.Decision{}, fmt.Errorf("the call needs approval, and has not been sent: %w", err)
	}
	message := "Waiting for a person to approve this call: wfmcp approval approve " + request.ID
	s.options.Log.Info("a call waits for approval", "id", request.ID, "connection", request.connectionKey, "principal", request.Principal)
	Notice(ctx, message)
	ticker := time.NewTicker(ProgressInterval)
	defer ticker.Stop()
	for {
		progress.Report(message)
		select {
		case decision := <-decided:
			_, _ = s.take(request.ID) // a row that stays is not listed, and goes when it expires
			return decision, context.Cause(ctx)
		case <-ticker.C:
			s.renew(ctx, request.ID)
		case <-ctx.Done():
			// Whoever was told at the last moment that their decision counted is right.
			decision, err := s.take(request.ID)
			if err == nil && decision.Status != store.ApprovalWaiting && errors.Is(context.Cause(ctx), errExpired) {
				return decision, nil
			}
			return store.Decision{}, context.Cause(ctx)
		}
	}
}

// expect returns the channel on which the decision for an id will come.
func (s *Service) expect(id string) (_ <-chan store.Decision, forget func()) {
	s.watch.Do(func() { s.options.Store.Watch(store.ApprovalsTopic, s.deliver) }) // until the store closes
	decided := make(chan store.Decision, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters[id] = decided
	return decided, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiters, id)
	}
}

// deliver hands the stored decisions to the calls that wait here.
func (s *Service) deliver() {
	ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
	defer cancel()
	decisions, err := s.options.Store.Decisions(ctx)
	if err != nil {
		return // the next renewal looks again
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, decision := range decisions {
		if decided := s.waiters[id]; decided != nil {
			decided <- decision
			delete(s.waiters, id)
		}
	}
}

func (s *Service) put(ctx context.Context, r Request) error {
	// This encoder keeps the arguments' escapes as they are.
	plain, err := jsonv2.Marshal(r, jsontext.PreserveRawStrings(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	data, err := s.options.Vault.Encrypt(ctx, recordName(r.ID), plain)
	if err != nil {
		return err
	}
	return s.options.Store.PutApproval(ctx, store.Approval{ID: r.ID, Data: data, Lease: s.options.Store.Now().Add(lease), Expires: r.Expires})
}

func (s *Service) renew(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if s.options.Store.RenewApproval(ctx, id, s.options.Store.Now().Add(lease)) == nil { // else the next try makes up for it
		s.deliver()
	}
}

func (s *Service) take(id string) (store.Decision, error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	return s.options.Store.TakeApproval(ctx, id)
}

// List returns the calls that wait for the operator in any process on the store, oldest
// first. An id that is not empty narrows them to that one.
func (s *Service) List(ctx context.Context, id string) ([]Request, error) {
	stored, err := s.options.Store.WaitingApprovals(ctx, id)
	if err != nil {
		return nil, err
	}
	requests := make([]Request, len(stored))
	for i, a := range stored {
		plain, err := s.options.Vault.Decrypt(ctx, recordName(a.ID), a.Data)
		if err == nil {
			err = json.Unmarshal(plain, &requests[i])
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the call %s: %w", a.ID, err)
		}
		requests[i].Text = requests[i].text()
	}
	return requests, nil
}

// Decide approves or denies a call that waits, in the name of a principal. It returns
// store.ErrNoApproval if the call has ended, or has been decided on already.
func (s *Service) Decide(ctx context.Context, id string, approve bool, by string) error {
	decision := store.Decision{Status: store.ApprovalDenied, By: by}
	if approve {
		decision.Status = store.ApprovalGranted
	}
	return s.options.Store.DecideApproval(ctx, id, decision)
}
