// Package telemetry reports what the broker does to Prometheus and OpenTelemetry.
package telemetry

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
)

const (
	// maxTools is how many tools get a label of their own, and maxHistograms how
	// many pairs of a connection and a method do. The rest count as other.
	maxTools      = 1000
	maxHistograms = 2000
	other         = "_other"
	maxToolName   = 128
	maxScrapes    = 4
)

var (
	outcomes = [...]string{"ok", "error", "input_required", "task", "cancelled", "refused", "failed"}
	buckets  = [...]time.Duration{
		250 * time.Microsecond, time.Millisecond, 5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond,
		250 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond, 10 * time.Second, time.Minute, 5 * time.Minute,
	}
)

// knownMethod keeps a caller's own words out of labels and span names.
func knownMethod(method string) string {
	for _, known := range [...]string{
		protocol.CallTool, protocol.GetPrompt, protocol.ReadResource, protocol.Complete, protocol.Subscribe, protocol.Unsubscribe,
		"tools/list", "prompts/list", "resources/list", "resources/templates/list", "ping", protocol.SetLevel, protocol.Listen,
		"tasks/get", "tasks/update", protocol.TaskResult, protocol.CancelTask, protocol.ListTasks,
	} {
		if method == known {
			return known // and not method, which may be part of a large message
		}
	}
	return other
}

// A State is what is read at the time of a scrape.
type State struct {
	// Sessions are upstream ones, by connection.
	Sessions      map[string]int
	Clients       int
	DroppedEvents uint64
	// SinkDrops are by the sink's name.
	SinkDrops map[string]uint64
}

type labels struct{ connection, method, tool string }

type series struct {
	calls   [len(outcomes)]atomic.Uint64
	latency *histogram
}

type histogram struct {
	counts       [len(buckets) + 1]atomic.Uint64
	microseconds atomic.Int64
}

// Metrics counts calls. The library's own vectors would cost each call a lock.
type Metrics struct {
	state func() State
	// series is replaced, and never changed.
	series atomic.Pointer[map[labels]*series]
	tools  atomic.Int32

	mu         sync.Mutex
	histograms map[labels]*histogram
}

// NewMetrics returns metrics with nothing counted.
func NewMetrics(state func() State) *Metrics {
	m := &Metrics{state: state, histograms: map[labels]*histogram{}}
	m.series.Store(&map[labels]*series{})
	return m
}

// Count records a call that has ended. The tool is empty unless it is a listed one.
func (m *Metrics) Count(connection, method, tool, outcome string, took time.Duration) {
	l := labels{connection, knownMethod(method), tool}
	if l.method != protocol.CallTool {
		l.tool = ""
	} else if tool == "" || len(tool) > maxToolName {
		l.tool = other
	}
	s := (*m.series.Load())[l]
	if s == nil && l.tool != "" && m.tools.Load() >= maxTools {
		s = (*m.series.Load())[labels{connection, l.method, other}]
	}
	if s == nil {
		s = m.add(l)
	}
	index := slices.Index(outcomes[:], outcome)
	if index < 0 {
		index = len(outcomes) - 1
	}
	s.calls[index].Add(1)
	if outcome != "refused" {
		bucket, _ := slices.BinarySearch(buckets[:], took)
		s.latency.counts[bucket].Add(1)
		s.latency.microseconds.Add(took.Microseconds())
	}
}

func (m *Metrics) add(l labels) *series {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l.tool != "" && m.tools.Load() >= maxTools {
		l.tool = other
	}
	pair := labels{connection: l.connection, method: l.method}
	if m.histograms[pair] == nil && len(m.histograms) >= maxHistograms {
		pair.connection = other
		l = pair
	}
	all := *m.series.Load()
	if s := all[l]; s != nil {
		return s
	}
	if m.histograms[pair] == nil {
		m.histograms[pair] = new(histogram)
	}
	if l.tool != "" && l.tool != other {
		m.tools.Add(1)
	}
	all = maps.Clone(all)
	all[l] = &series{latency: m.histograms[pair]}
	m.series.Store(&all)
	return all[l]
}

// Handler returns what serves the metrics, with those of the process and of Go.
func (m *Metrics) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(m.collect), collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError})
}

func (m *Metrics) collect(out chan<- prometheus.Metric) {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("wfmcp_"+name, help, labels, nil)
	}
	send := func(metric prometheus.Metric, err error) {
		if err == nil { // it fails for a name that is not UTF-8
			out <- metric
		}
	}
	calls := describe("calls_total", "Requests for a server that have ended, without lists that the broker answered.", "connection", "method", "tool", "outcome")
	for l, s := range *m.series.Load() {
		for i, outcome := range outcomes {
			if n := s.calls[i].Load(); n > 0 {
				send(prometheus.NewConstMetric(calls, prometheus.CounterValue, float64(n), l.connection, l.method, l.tool, outcome))
			}
		}
	}
	latency := describe("call_duration_seconds", "Time from forwarding a request to its reply.", "connection", "method")
	m.mu.Lock()
	histograms := maps.Clone(m.histograms)
	m.mu.Unlock()
	for l, h := range histograms {
		count, cumulative := uint64(0), map[float64]uint64{}
		for i, bound := range buckets {
			count += h.counts[i].Load()
			cumulative[bound.Seconds()] = count
		}
		count += h.counts[len(buckets)].Load()
		if count > 0 {
			send(prometheus.NewConstHistogram(latency, count, float64(h.microseconds.Load())/1e6, cumulative, l.connection, l.method))
		}
	}
	state := m.state()
	sessions := describe("sessions", "Upstream sessions.", "connection")
	for connection, n := range state.Sessions {
		send(prometheus.NewConstMetric(sessions, prometheus.GaugeValue, float64(n), connection))
	}
	sinkDrops := describe("sink_events_dropped_total", "Events that a sink has missed.", "sink")
	for sink, n := range state.SinkDrops {
		send(prometheus.NewConstMetric(sinkDrops, prometheus.CounterValue, float64(n), sink))
	}
	send(prometheus.NewConstMetric(describe("clients", "Clients with a session or a listen stream."), prometheus.GaugeValue, float64(state.Clients)))
	send(prometheus.NewConstMetric(describe("events_dropped_total", "Events that could not be recorded or stored."), prometheus.CounterValue, float64(state.DroppedEvents)))
}
