package wire

import "bytes"

// maxSkeleton bounds what a skimmer keeps of a message's top level.
const maxSkeleton = 4 << 10

// A skimmer finds the id and method of a message that is too large or deep to
// keep, so that it fails its own call alone. Servers put the id first or last.
// It keeps the top level only, with each nested value replaced by 0.
type skimmer struct {
	skeleton        []byte
	depth           int
	inText, escaped bool
	textLength      int
}

func (s *skimmer) write(chunk []byte) {
	for _, c := range chunk {
		if s.inText {
			s.textByte(c)
			continue
		}
		switch c {
		case ' ', '\t', '\r', '\n':
		case '{', '[':
			if s.depth == 1 {
				s.keep('0')
			}
			s.depth++
			s.keep(c)
		case '}', ']':
			s.keep(c)
			s.depth--
		default:
			s.inText, s.textLength = c == '"', 0
			s.keep(c)
		}
	}
}

// textByte keeps the start of a string, never cut inside an escaped quote.
func (s *skimmer) textByte(c byte) {
	const longest = 512
	ends := c == '"' && !s.escaped
	if ends || s.textLength < longest {
		s.keep(c)
	}
	s.escaped = c == '\\' && !s.escaped
	if !s.escaped {
		s.textLength++
	}
	s.inText = !ends
}

func (s *skimmer) keep(c byte) {
	if s.depth == 1 && len(s.skeleton) < maxSkeleton {
		s.skeleton = append(s.skeleton, c)
	}
}

func (s *skimmer) message(err *Error) *Message {
	// An id that is cut short could be another call's.
	whole := s.skeleton[:bytes.LastIndexAny(s.skeleton, ",}")+1]
	m := invalid(nil, Get(whole, "id"), err)
	m.Method = String(Get(s.skeleton, "method"))
	return m
}
