package pool

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
)

// configure changes the connection's settings.
func (r *rig) configure(change func(*Spec)) {
	change(&r.spec)
	r.conn.Update(r.spec)
}

// use makes a call that succeeds, and returns the server that took it.
func (c *fakeClient) use(tool string) *fakeServer {
	c.rig.t.Helper()
	call, served := c.call(tool)
	c.rig.want(tool+" reaches a server", served != nil)
	served.finish()
	c.rig.want(tool+" succeeds", call.has("done"))
	return served.fakeServer
}

func (s *fakeServer) running() bool {
	synctest.Wait()
	select {
	case <-s.closed:
		return false
	default:
		return true
	}
}

func TestEachLocalClientHasItsOwnProcessUntilItLeaves(t *testing.T) {
	withRig(t, Auto, func(r *rig) {
		r.configure(func(spec *Spec) { spec.IdleTimeout = time.Minute })
		ann, bob := r.modernClient("ann", "local", "{}"), r.modernClient("bob", "local", "{}")
		anns, bobs := ann.use("a1"), bob.use("b1")
		r.want("they have a process each", anns != bobs)
		pass(time.Hour)
		r.want("idleness stops neither", ann.use("a2") == anns && bob.use("b2") == bobs)
		ann.program.End()
		r.want("only the one who left has lost hers", !anns.running() && bobs.running())
	})
}

func TestASharedProcessIdlesOnlyAfterItsLastUser(t *testing.T) {
	withRig(t, Shared, func(r *rig) {
		r.configure(func(spec *Spec) { spec.IdleTimeout = time.Minute })
		ann, bob := r.legacyClient("ann", "a"), r.legacyClient("bob", "b")
		server := ann.use("a1")
		r.want("they share it", bob.use("b1") == server)
		ann.program.End()
		pass(time.Hour)
		r.want("it stays for bob", server.running())
		bob.program.End()
		pass(time.Minute)
		r.want("it stops after him", !server.running())
	})
}

func TestAProcessThatWasOnlyListedStopsAgain(t *testing.T) {
	withRig(t, Auto, func(r *rig) {
		open := func(name string) *Session {
			session, release, err := r.conn.Open(r.t.Context(), r.modernClient(name, "local", "{}").present())
			r.want("it opens", err == nil)
			release()
			return session
		}
		listed, wanted := open("ann"), open("bob")
		wanted.Keep()
		pass(2 * spareTime)
		r.want("only the one that a client is about to use runs", listed.Stopped() && !wanted.Stopped())
	})
}

func TestMakingRoomIsNeverSilent(t *testing.T) {
	withRig(t, PerClient, func(r *rig) {
		r.configure(func(spec *Spec) { spec.MaxSessions = 2 })
		present, away, late := r.legacyClient("present", "local"), r.legacyClient("away", "local"), r.legacyClient("late", "local")
		presents, aways := present.use("p1"), away.use("a1")
		refused, _ := late.call("l1")
		r.want("a connected client's process is not taken", refused.has("max_sessions") && presents.running() && aways.running())

		away.program.Away.Store(true)
		late.use("l2")
		r.want("that of a client with no stream is", presents.running() && !aways.running())
		late.program.End()
		told, served := away.call("a2")
		r.want("its next call says so, and does not run", told.has("stopped to make room") && served == nil)
		r.want("the one after gets a new process", away.use("a3") != aways)
	})
}

func TestAnIdleWindowMakesWayForItsUsersNext(t *testing.T) {
	withRig(t, Auto, func(r *rig) {
		r.configure(func(spec *Spec) { spec.MaxSessions, spec.IdleTimeout = 2, time.Minute })
		window := func(name, principal string) *fakeClient { return r.modernClient(name, principal, "{}") }
		oldest, older, next := window("oldest", "local"), window("older", "local"), window("next", "local")
		oldests := oldest.use("o1")
		pass(time.Second)
		olders := older.use("o2")
		refused, _ := next.call("n1")
		r.want("sessions that were just used stay", refused.has("max_sessions"))

		pass(time.Hour)
		refused, _ = window("stranger", "token:bob").call("s1")
		r.want("another principal takes none", refused.has("max_sessions") && oldests.running())
		next.use("n2")
		r.want("the one that was idle longest makes way", !oldests.running() && olders.running())
		told, served := oldest.call("o3")
		r.want("its client is told", told.has("stopped to make room") && served == nil)
		oldest.use("o4")
	})
}

func TestAClientHearsThatItsProcessHasCrashed(t *testing.T) {
	withRig(t, PerClient, func(r *rig) {
		ann, bob := r.legacyClient("ann", "local"), r.legacyClient("bob", "local")
		bob.use("b1")
		ann.use("a1").exit("")
		warnings := ann.with(protocol.Log)
		r.want("ann is warned once", len(warnings) == 1 && strings.Contains(string(warnings[0].Bytes()), "in memory is gone"))
		r.want("bob is not", !bob.has(protocol.Log))
	})
}
