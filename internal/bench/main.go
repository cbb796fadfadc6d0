// Command bench measures tool calls made directly, through wfmcp, and through a
// plain proxy on go-sdk's typed client and server. docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"text/tabwriter"
	"time"
)

// A workload is one way to use a broker. Its links are "http" or "stdio".
type workload struct {
	name, client, upstream, tool string
	callers                      int
}

var workloads = []workload{
	{"one caller", "http", "stdio", smallTool, 1},
	{"32 callers", "http", "stdio", smallTool, 32},
	{"1 MiB result", "http", "stdio", largeTool, 1},
	{"HTTP upstream", "http", "http", smallTool, 32},
	{"stdio client", "stdio", "stdio", smallTool, 1},
}

type settings struct {
	binary, url string
	rounds      int
	burst       time.Duration
}

func main() {
	log.SetFlags(0)
	var s settings
	flag.StringVar(&s.binary, "wfmcp", "bin/wfmcp", "the binary to measure")
	flag.StringVar(&s.url, "url", "", "another broker on loopback, whose server is the command `bench upstream`")
	flag.IntVar(&s.rounds, "rounds", 5, "bursts for each figure")
	flag.DurationVar(&s.burst, "burst", 500*time.Millisecond, "the length of one burst")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch flag.Arg(0) {
	case "upstream":
		err = serveUpstream(flag.Arg(1))
	case "proxy":
		err = serveProxy(ctx, flag.Arg(1), flag.Arg(2))
	default:
		err = s.report(ctx)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func (s settings) report(ctx context.Context) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKLOAD\tTHROUGH\tCALLS/S\tMEDIAN\tP99")
	for _, w := range workloads {
		if err := s.compare(ctx, w, table); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return table.Flush()
}

// compare takes turns, so that a busy machine slows each subject alike.
func (s settings) compare(ctx context.Context, w workload, table *tabwriter.Writer) error {
	subjects, stop, err := s.start(ctx, w)
	defer stop()
	if err != nil {
		return err
	}
	bursts := make([][]burst, len(subjects))
	for round := -1; round < s.rounds; round++ { // the first warms up
		for i, subject := range subjects {
			b, err := subject.run(ctx, s.burst)
			if err != nil {
				return fmt.Errorf("%s: %w", subject.name, err)
			}
			if round >= 0 {
				bursts[i] = append(bursts[i], b)
			}
		}
	}
	for i, subject := range subjects {
		slices.SortFunc(bursts[i], func(a, b burst) int { return a.rate - b.rate })
		b := bursts[i][len(bursts[i])/2]
		fmt.Fprintf(table, "%s\t%s\t%d\t%v\t%v\n", w.name, subject.name, b.rate, b.median.Round(time.Microsecond), b.p99.Round(time.Microsecond))
	}
	return nil
}
