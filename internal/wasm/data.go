package wasm

// maxGap is the longest run of zeros that is written out to join two segments.
const maxGap = 64

// readData joins data segments that lie close. Go's linker makes tens of
// thousands, and wazero pays for each at every load and in every instance.
func (m *rewriter) readData(r *reader, out *section) {
	const passive, explicitMemory = 1, 2
	count := r.count(maxSegments, "data segments")
	start := r.pos
	// Code can name a segment by its index only if there is a data count.
	joinable := !m.out[dataCountSection].present
	var run []byte
	var runStart uint64
	endRun := func() {
		if len(run) > 0 {
			out.add(append(appendS32([]byte{0, opI32Const}, uint32(runStart)), opEnd)...)
			out.body = appendSized(out.body, run)
		}
	}
	for range count {
		form := r.index(3, "data segment form")
		if form == explicitMemory {
			r.expect(0, "several memories")
		}
		var offset uint64
		if form != passive {
			r.expect(opI32Const, "extended constant expressions")
			offset = uint64(r.s32())
			r.expect(opEnd, "extended constant expressions")
		}
		data := r.name()
		// The zeros of a gap are harmless only where no earlier segment wrote.
		runEnd := runStart + uint64(len(run))
		joinable = joinable && form != passive && offset >= runEnd && offset < min(m.result.MemoryBytes, 1<<31)
		if !joinable {
			continue
		}
		if offset-runEnd > maxGap {
			endRun()
			run, runStart, runEnd = run[:0], offset, offset
		}
		run = append(append(run, make([]byte, offset-runEnd)...), data...)
	}
	endRun()
	if !joinable {
		out.count, out.body = count, r.data[start:r.pos]
	}
}
