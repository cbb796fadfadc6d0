package http

// calls holds a session's requests in flight. It reuses their records and has no
// map, since hashing and allocation are slow in a guest that can be stopped.
type calls struct {
	all  []*call // those in flight, then spare ones
	live int
}

// begin returns a blank call. One that expects no response is not tracked.
func (cs *calls) begin(exchange int64) *call {
	if exchange == 0 {
		return new(call)
	}
	if cs.live == len(cs.all) {
		cs.all = append(cs.all, new(call))
	}
	c := cs.all[cs.live]
	*c = call{exchange: exchange, index: cs.live}
	cs.live++
	return c
}

// end gives a call's record up to the next begin.
func (cs *calls) end(c *call) {
	if c.exchange == 0 {
		return
	}
	cs.live--
	last := cs.all[cs.live]
	cs.all[c.index], cs.all[cs.live] = last, c
	last.index = c.index
}

func (cs *calls) find(exchange int64) *call {
	for _, c := range cs.all[:cs.live] {
		if c.exchange == exchange {
			return c
		}
	}
	return nil
}
