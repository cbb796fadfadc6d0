package commands

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-colorable"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// terminal returns w if that is a terminal that can redraw a line, and else nil.
func terminal(w io.Writer) *os.File {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		return f
	}
	return nil
}

// A colour is an SGR code. All have two digits, so that painted cells line up.
type colour string

const (
	bold   colour = "01"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	usual  colour = "39"
)

// A verdict is a table's cell whose word has a colour.
type verdict string

func (v verdict) colour() colour {
	switch v {
	case "ok", "ready":
		return green
	case "warning", "starting":
		return yellow
	case "failed":
		return red
	}
	return usual
}

// A painter is a writer that knows whether it may have colours.
type painter struct {
	io.Writer
	coloured bool
}

func colourWriter(w io.Writer) painter {
	if f := terminal(w); f != nil && os.Getenv("NO_COLOR") == "" {
		return painter{colorable.NewColorable(f), true}
	}
	return painter{Writer: w}
}

func (p painter) paint(c colour, text string) string {
	if !p.coloured {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// progress shows on a terminal's stderr that slow work goes on. Done erases the
// line, and may be called again.
func progress(cmd *cobra.Command, doing string) (done func()) {
	f := terminal(cmd.ErrOrStderr())
	if f == nil {
		return func() {}
	}
	const frames, interval = `|/-\`, 250 * time.Millisecond
	stop, began := make(chan struct{}), time.Now()
	var drawing sync.WaitGroup
	drawing.Go(func() {
		line := ""
		for frame := 0; ; frame++ {
			select {
			case <-time.After(interval):
				line = fmt.Sprintf("%c %s... %.0f s", frames[frame%len(frames)], doing, time.Since(began).Seconds())
				fmt.Fprint(f, "\r", line, "\r") // a warning meanwhile takes the line's place
			case <-stop:
				fmt.Fprint(f, "\r", strings.Repeat(" ", len(line)), "\r")
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stop)
		drawing.Wait()
	})
}
