// Package config reads a config file, which may be an MCP client's own, into
// settings that are complete and checked.
//
// A field with a koanf tag is a key under "wfmcp". To add one, add the field
// (settings.go explains the tags) and describe it in
// schemas/config.schema.json, from which `make docs` writes docs/reference/settings.md.
package config

import (
	"encoding/json"
	"time"

	"github.com/wfmcp/wfmcp/internal/platform/process"
)

// A Config is a checked file with every default filled in.
type Config struct {
	// Path is the file's absolute path, or empty for a config without one.
	Path string
	// Connections are sorted by ID. They are those of a caller with no environment,
	// unless the Config has come from For.
	Connections []Connection
	// Warnings are things that a person should know, and that stop nothing.
	Warnings []string
	// Secrets are the credentials that the file holds or refers to, longest
	// first, for logs and events to redact.
	Secrets []string `json:"-"`
	// Files are those whose change may change the config.
	Files Files `json:"-"`
	// Named lists the variables that the file names, in any project.
	Named process.Named `json:"-"`

	DottedNames bool   `koanf:"names" enum:"safe,dotted" default:"safe"`
	LogLevel    string `koanf:"log_level" enum:"trace,debug,info,warn,error,off" default:"info"`
	// Record says how much is kept of each call.
	Record string `koanf:"record" enum:"arguments,full,metadata,off" default:"arguments"`
	Limits Limits `koanf:"limits"`
	HTTP   HTTP   `koanf:"http"`
	// Plugins are those that the file adds to the built-in and installed ones.
	Plugins  Plugins            `koanf:"plugins"`
	Access   Access             `koanf:"access"`
	Profiles map[string]Profile `koanf:"profiles"`
	// Sinks take the broker's events.
	Sinks Sinks `koanf:"sinks"`
	// Workflows are the settings of workflow runs and tools.
	Workflows Workflows `koanf:"workflows"`
	// Defaults holds the settings that every connection starts from. It has
	// no ID and names no server.
	Defaults Connection `koanf:"defaults"`

	origin origin
}

// Limits bound what the whole broker takes on.
type Limits struct {
	MaxMessageBytes int           `koanf:"max_message_size" as:"size" default:"64MiB"`
	MaxDepth        int           `koanf:"max_depth" default:"1000"`
	MaxSessions     int           `koanf:"max_sessions" default:"512"`   // upstream sessions, over all connections
	MaxClients      int           `koanf:"max_clients" default:"10000"`  // client sessions
	ClientTimeout   time.Duration `koanf:"client_timeout" default:"30m"` // after which a silent HTTP client has been abandoned
	MaxParked       int           `koanf:"max_parked" default:"1000"`    // calls that wait for a modern client's answer
	ParkTimeout     time.Duration `koanf:"park_timeout" default:"10m"`
	PluginMemory    int           `koanf:"plugin_memory" as:"size" default:"128MiB"` // bytes for one instance
	PluginDisk      int64         `koanf:"plugin_disk" as:"size" default:"4GiB"`     // bytes in one plugin's files
	PluginTimeout   time.Duration `koanf:"plugin_timeout" default:"10s"`             // for one event or call into a plugin
	EventHistory    int           `koanf:"event_history" zero:"0" default:"10000"`   // events kept; 0 turns the history off
	RecordAge       time.Duration `koanf:"record_age" default:"7d"`                  // of the oldest record of a call
	RecordSize      int64         `koanf:"record_size" as:"size" default:"256MiB"`   // bytes in all of them

	MaxParkedPerPrincipal int `koanf:"max_parked_per_principal" default:"250"`

	ApprovalTimeout time.Duration `koanf:"approval_timeout" default:"10m"`
	ResultTimeout   time.Duration `koanf:"result_timeout" default:"1h"`            // for which a large result is kept
	ResultDisk      int64         `koanf:"result_disk" as:"size" default:"256MiB"` // bytes in all that are kept
}

// Workflows holds the settings of workflows.
type Workflows struct {
	Tools    bool          `koanf:"tools" default:"false"` // offer wf.workflow to MCP clients
	Lease    time.Duration `koanf:"lease" default:"10s"`   // after which a silent process has lost its runs
	KeepRuns int           `koanf:"keep_runs" default:"1000"`
}

// HTTP holds the settings of the HTTP frontend.
type HTTP struct {
	AllowedHosts   []string     `koanf:"allowed_hosts"`   // beside loopback names
	AllowedOrigins []string     `koanf:"allowed_origins"` // beside loopback origins
	TLS            *Certificate `koanf:"tls"`
	// After SIGTERM all is served for DrainDelay, and what is under way for DrainTimeout more.
	DrainDelay   time.Duration `koanf:"drain_delay"` // 0 is the default, which differs for a replica
	DrainTimeout time.Duration `koanf:"drain_timeout" default:"30s"`
}

// A Connection is one account on one MCP server.
type Connection struct {
	ID          string // <server>.<account>
	Description string `koanf:"description" as:"literal"`
	Enabled     bool   `koanf:"enabled" default:"true"`
	// Problem says why a connection that the file enables cannot be used,
	// such as an unset variable. Enabled is then false.
	Problem   string
	Seed      bool      `koanf:"owner" enum:"locked,seed" default:"locked"`
	Transport Transport `koanf:",squash"`
	Auth      Auth      `koanf:"auth"`

	Session                 string        `koanf:"session" enum:"auto,client,shared,call" default:"auto"`
	Era                     string        `koanf:"era" enum:"auto,legacy,modern" default:"auto"`
	IdleTimeout             time.Duration `koanf:"idle_timeout" zero:"never" default:"10m"` // 0 is never
	StartTimeout            time.Duration `koanf:"start_timeout" default:"2m"`
	CallTimeout             time.Duration `koanf:"call_timeout" zero:"never" default:"10m"` // of silence; 0 is never
	MaxSessions             int           `koanf:"max_sessions" default:"128"`
	MaxSessionsPerPrincipal int           `koanf:"max_sessions_per_principal" default:"64"`
	MaxConcurrent           int           `koanf:"max_concurrent" zero:"0"` // 0 is no limit
	Roots                   Roots         `koanf:"roots"`

	// Workspace and Home are where relative folders in its plugins' configs start, and those with ~.
	Workspace, Home string `json:"-"`
	// Project is the folder under "projects" that has the entry. It is empty for the user's.
	Project string `json:"-"`
	// ProjectDir is Project, or the folder of a file that is itself a project's.
	ProjectDir string `json:"-"`
	// Names are the variables that the entry reads, or hands on by name.
	Names []string `json:"-"`
	// PerClient says that another client may get another connection of the entry.
	PerClient bool `json:"-"`
	// Remote says that it was stored by someone who may not use this machine.
	Remote bool `json:"-"`

	obstacle string // the Problem that it would have if it were enabled
	seed     *Entry

	// Wrappers make node specs of its tools. The first that takes a tool has it.
	Wrappers []Wrapper `koanf:"wrappers"`
	// Interceptors are those of the defaults, and then its own.
	Interceptors Interceptors `koanf:"interceptors" json:",omitempty"`

	// Trusted says that the server's annotations may be believed.
	Trusted bool   `koanf:"trusted"`
	Pin     string `koanf:"pin" enum:"warn,enforce,off" default:"warn"`

	// Record, unless it is empty, takes the place of the Config's.
	Record string `koanf:"record" enum:"arguments,full,metadata,off"`

	// IncludeTools, where not nil, has patterns for the only tools that are offered.
	// ExcludeTools wins over it.
	IncludeTools []string `koanf:"include_tools"`
	ExcludeTools []string `koanf:"exclude_tools"`

	// Tools override what tools look like, the arguments that they get, and who approves their calls.
	Tools Tools `koanf:"tools"`
	// Approval is for every tool that is not known to be read-only, unless Tools says otherwise.
	Approval  Approval    `koanf:"approval" enum:"none,caller,admin"`
	MaxResult ResultLimit `koanf:"max_result"`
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
	Plugin string `koanf:"transport"` // stdio, http, sse, websocket, or another plugin's name
	// Source names a source plugin, which serves the connection in place of a
	// transport and a server. Plugin is then empty.
	Source string `koanf:"source" json:",omitempty"`

	Command    string
	Args       []string
	Env        map[string]string
	Cwd        string
	InheritEnv []string `koanf:"inherit_env" as:"patterns"` // names or glob patterns; "*" is everything
	// Sandbox is nil for a server that is not confined.
	Sandbox *Sandbox `koanf:"sandbox" json:",omitempty"`

	URL     string
	Headers map[string]string
	TLS     ClientTLS `koanf:"tls"`
	Proxy   Proxy     `koanf:"proxy"`
	// Ambient is filled in by whoever knows the client. Nil stands for the broker's own.
	Ambient *Ambient `json:"-"`

	// Limits take the place of the broker's for this plugin, where they are not zero.
	Limits PluginLimits `koanf:"limits" json:",omitzero"`

	// Config is the plugin's own, and opaque to the host. For a bare url it is
	// {"fallback":true}, which lets the http plugin fall back to legacy SSE.
	Config json.RawMessage `koanf:"config"`
}

// PluginLimits are those of Limits that one connection can set for its source or transport.
type PluginLimits struct {
	Memory  int           `koanf:"plugin_memory" as:"size"`
	Timeout time.Duration `koanf:"plugin_timeout"`
}
