// Package config reads a config file, which may be an MCP client's own, into
// settings that are complete and checked.
package config

import (
	"encoding/json"
	"time"
)

// A Config is a checked file with every default filled in.
type Config struct {
	// Path is the file's absolute path, or empty for a config without one.
	Path        string
	Connections []Connection // sorted by ID
	// Warnings are things that a person should know, and that stop nothing.
	Warnings []string

	DottedNames bool // names: dotted
	LogLevel    string
	Limits      Limits
	HTTP        HTTP
}

// Limits bound what the whole broker takes on.
type Limits struct {
	MaxMessageBytes int
	MaxDepth        int
	MaxSessions     int           // upstream sessions, over all connections
	MaxClients      int           // client sessions
	ClientTimeout   time.Duration // after which a silent HTTP client has been abandoned
	MaxParked       int           // calls that wait for a modern client's answer
	ParkTimeout     time.Duration
	PluginMemory    int           // bytes for one instance
	PluginTimeout   time.Duration // for one event or call into a plugin
	EventHistory    int           // events kept
}

// HTTP holds the settings of the HTTP frontend.
type HTTP struct {
	AllowedHosts   []string // beside loopback names
	AllowedOrigins []string // beside loopback origins
}

// A Connection is one account on one MCP server.
type Connection struct {
	ID          string // <server>.<account>
	Description string
	Enabled     bool
	// Problem says why a connection that the file enables cannot be used,
	// such as an unset variable. Enabled is then false.
	Problem   string
	Seed      bool // owner: seed
	Transport Transport

	Session                 string        // auto, client, shared or call
	Era                     string        // auto, legacy or modern
	IdleTimeout             time.Duration // 0 is never
	StartTimeout            time.Duration
	CallTimeout             time.Duration // of silence; 0 is never
	MaxSessions             int
	MaxSessionsPerPrincipal int
	MaxConcurrent           int // 0 is no limit
	Roots                   Roots

	// IncludeTools, where not nil, names the only tools that are offered.
	// ExcludeTools wins over it.
	IncludeTools, ExcludeTools []string
}

// Roots says which roots an upstream is given.
type Roots struct {
	// Mode is "forward", "none" or "list". Empty is the default: forward,
	// except from a caller who is not local to a stdio upstream.
	Mode string
	URIs []string // file URIs, for "list"
}

// A Transport names a transport plugin and what the host lends it.
type Transport struct {
	Plugin string // stdio, http, sse, or another plugin's name

	Command    string
	Args       []string
	Env        map[string]string
	Cwd        string
	InheritEnv []string // names or glob patterns; "*" is everything

	URL     string
	Headers map[string]string

	// Config is the plugin's own, and opaque to the host. For a bare url it is
	// {"fallback":true}, which lets the http plugin fall back to legacy SSE.
	Config json.RawMessage
}
