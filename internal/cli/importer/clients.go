package importer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/platform/config"
)

// A Machine says where clients keep their files.
type Machine struct {
	OS            string // as runtime.GOOS
	Home, WorkDir string
	// ConfigDir is os.UserConfigDir.
	ConfigDir string
	// Root stands before the paths of an administrator's files. It is empty outside tests.
	Root   string
	Getenv func(name string) string
}

// A client is what the import has to know of one MCP client.
type client struct {
	name string
	// userFiles are absolute, and projectFiles start at a project's folder. The
	// last part of either may be a pattern.
	userFiles, projectFiles []string
	// serversKey and layout say where a file with no servers yet takes them.
	serversKey string
	layout     config.Layout
	// passesEnvironment says that a server gets all the client's variables.
	passesEnvironment bool
	// variableFormat is how an entry's env refers to a variable that the client would withhold.
	variableFormat string
	// unapproved says why the client would not start a server, if its files show that.
	unapproved func(p *Plan, e *entry) string
	// rules reads the permission rules of a project's folder, or with "" the user's.
	rules func(r *ruleReader, folder string)
}

const (
	claudeCode   = "Claude Code"
	codex        = "Codex"
	continueName = "Continue"
	cursor       = "Cursor"
	vsCode       = "VS Code"
)

// clients lists them in the order in which they get plain names for their servers.
func (m Machine) clients() []*client {
	join := filepath.Join
	clineData := cmp.Or(m.Getenv("CLINE_DATA_DIR"), join(cmp.Or(m.Getenv("CLINE_DIR"), join(m.Home, ".cline")), "data"))
	opencode := join(m.xdgConfigDir(), "opencode")
	return []*client{{
		name: "Claude Desktop", serversKey: "mcpServers",
		userFiles: m.claudeDesktopFiles(),
	}, {
		name: claudeCode, serversKey: "mcpServers", passesEnvironment: true, unapproved: claudeUnapproved, rules: claudeRules,
		userFiles:    []string{m.claudeState()},
		projectFiles: []string{".mcp.json"},
	}, {
		name: cursor, serversKey: "mcpServers", passesEnvironment: true, rules: cursorRules,
		userFiles:    []string{join(m.Home, ".cursor", "mcp.json")},
		projectFiles: []string{".cursor/mcp.json"},
	}, {
		name: vsCode, serversKey: "servers", passesEnvironment: true, rules: vsCodeRules,
		userFiles:    []string{join(m.vsCodeDir(), "mcp.json")},
		projectFiles: []string{".vscode/mcp.json"},
	}, {
		name: "Windsurf", serversKey: "mcpServers", variableFormat: "${env:%s}",
		userFiles: []string{join(m.Home, ".codeium", "windsurf", "mcp_config.json")},
	}, {
		name: "Gemini CLI", serversKey: "mcpServers", variableFormat: "${%s}", unapproved: geminiUnapproved, rules: geminiRules,
		userFiles:    []string{join(m.Home, ".gemini", "settings.json")},
		projectFiles: []string{".gemini/settings.json"},
	}, {
		name: codex, serversKey: "mcp_servers", unapproved: codexUnapproved,
		userFiles:    []string{m.codexConfig()},
		projectFiles: []string{".codex/config.toml"},
	}, {
		name: "Zed", serversKey: "context_servers", passesEnvironment: true, rules: zedRules,
		userFiles:    []string{m.zedSettings()},
		projectFiles: []string{".zed/settings.json"},
	}, {
		name: "Cline", serversKey: "mcpServers", variableFormat: "${env:%s}",
		userFiles: []string{
			join(clineData, "settings", "cline_mcp_settings.json"),
			join(m.vsCodeDir(), "globalStorage", "saoudrizwan.claude-dev", "settings", "cline_mcp_settings.json"),
		},
	}, {
		name: "opencode", serversKey: "mcp", layout: config.OpencodeLayout, passesEnvironment: true, rules: opencodeRules,
		userFiles:    []string{join(opencode, "opencode.json"), join(opencode, "opencode.jsonc"), join(opencode, "config.json")},
		projectFiles: []string{".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"},
	}, {
		name: continueName, serversKey: "mcpServers", layout: config.ContinueLayout, variableFormat: "${{ secrets.%s }}", rules: continueRules,
		userFiles:    append([]string{join(m.continueDir(), "config.yaml")}, configsIn(join(m.continueDir(), "mcpServers"))...),
		projectFiles: append([]string{".continue/config.yaml"}, configsIn(".continue/mcpServers")...),
	}, {
		name: "goose", serversKey: "extensions", layout: config.GooseLayout, passesEnvironment: true, rules: gooseRules,
		userFiles: []string{join(m.gooseDir(), "config.yaml")},
	}}
}

func configsIn(folder string) []string {
	return []string{filepath.Join(folder, "*.yaml"), filepath.Join(folder, "*.yml"), filepath.Join(folder, "*.json")}
}

func (m Machine) claudeDesktopFiles() []string {
	const name = "claude_desktop_config.json"
	var paths []string
	// Installed as a package, the app has a roaming folder of its own.
	if local := m.Getenv("LOCALAPPDATA"); local != "" {
		for _, app := range expand(filepath.Join(local, "Packages", "Claude_*")) {
			paths = append(paths, filepath.Join(app, "LocalCache", "Roaming", "Claude", name))
		}
	}
	return append(paths, filepath.Join(m.ConfigDir, "Claude", name))
}

func (m Machine) claudeState() string {
	return filepath.Join(cmp.Or(m.Getenv("CLAUDE_CONFIG_DIR"), m.Home), ".claude.json")
}

func (m Machine) claudeUserSettings() string {
	return filepath.Join(cmp.Or(m.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(m.Home, ".claude")), "settings.json")
}

// claudeManagedSettings are an administrator's, and are never written.
func (m Machine) claudeManagedSettings() []string {
	dir := m.Root + "/etc/claude-code"
	switch m.OS {
	case "darwin":
		dir = m.Root + "/Library/Application Support/ClaudeCode"
	case "windows":
		dir = m.Root + `C:\Program Files\ClaudeCode`
	}
	return append(expand(filepath.Join(dir, "managed-settings.d", "*.json")), filepath.Join(dir, "managed-settings.json"))
}

func (m Machine) codexConfig() string {
	return filepath.Join(cmp.Or(m.Getenv("CODEX_HOME"), filepath.Join(m.Home, ".codex")), "config.toml")
}

func (m Machine) continueDir() string {
	return cmp.Or(m.Getenv("CONTINUE_GLOBAL_DIR"), filepath.Join(m.Home, ".continue"))
}

func (m Machine) gooseDir() string {
	if m.OS == "windows" {
		return filepath.Join(m.ConfigDir, "Block", "goose", "config")
	}
	return filepath.Join(m.xdgConfigDir(), "goose")
}

func (m Machine) vsCodeDir() string { return filepath.Join(m.ConfigDir, "Code", "User") }

// xdgConfigDir is for the clients that use it on every system.
func (m Machine) xdgConfigDir() string {
	return cmp.Or(m.Getenv("XDG_CONFIG_HOME"), filepath.Join(m.Home, ".config"))
}

func (m Machine) zedSettings() string {
	switch m.OS {
	case "windows":
		return filepath.Join(m.ConfigDir, "Zed", "settings.json")
	case "darwin":
		return filepath.Join(m.Home, ".config", "zed", "settings.json")
	}
	return filepath.Join(m.ConfigDir, "zed", "settings.json")
}

// account names a second server of one name after its client.
func (c *client) account() string {
	return strings.ToLower(strings.ReplaceAll(cmp.Or(c.name, "imported"), " ", "-"))
}

// A Source is a file to import.
type Source struct {
	Path string `json:"path"` // absolute
	// Client is empty for a file that no known client keeps.
	Client string `json:"client,omitempty"`
	// Project is the folder whose servers the file has, and empty for the user's.
	Project string `json:"project,omitempty"`
	// named is true for a file that was asked for. Its faults stop the import,
	// and its servers need no approval.
	named bool
}

// Find returns the clients' files that exist, each once: the user's, and then
// those of the project that holds the working folder.
func (m Machine) Find() (found []Source) {
	add := func(c *client, project, pattern string) {
		for _, path := range expand(pattern) {
			if !slices.ContainsFunc(found, func(other Source) bool { return sameFile(other.Path, path) }) {
				found = append(found, Source{Path: path, Client: c.name, Project: project})
			}
		}
	}
	clients := m.clients()
	for _, c := range clients {
		for _, pattern := range c.userFiles {
			add(c, "", pattern)
		}
	}
	for _, folder := range m.projectFolders() {
		for _, c := range clients {
			for _, pattern := range c.projectFiles {
				add(c, folder, filepath.Join(folder, pattern))
			}
		}
	}
	return found
}

// projectFolders returns the working folder, after those above it in its repository.
func (m Machine) projectFolders() []string {
	if m.WorkDir == "" {
		return nil
	}
	folders := []string{realPath(m.WorkDir)}
	top, _ := repositoryOf(folders[0])
	// A home folder under version control is no project.
	for top != "" && folders[0] != top && !within(realPath(m.Home), top) {
		folders = slices.Insert(folders, 0, filepath.Dir(folders[0]))
	}
	return folders
}

// Source returns the file at an absolute path, with its client and project if those are known.
// A project's file need not exist.
func (m Machine) Source(path string) Source {
	clients := m.clients()
	for _, c := range clients {
		for _, pattern := range c.userFiles {
			if slices.ContainsFunc(expand(pattern), func(place string) bool { return sameFile(place, path) }) {
				return Source{Path: path, Client: c.name, named: true}
			}
		}
	}
	for _, c := range clients {
		for _, pattern := range c.projectFiles {
			folder := path
			for range strings.Split(filepath.ToSlash(pattern), "/") {
				folder = filepath.Dir(folder)
			}
			dir, name := filepath.Split(filepath.Join(folder, pattern))
			if matched, _ := filepath.Match(name, filepath.Base(path)); matched && filepath.Clean(dir) == filepath.Dir(path) {
				return Source{Path: path, Client: c.name, Project: realPath(folder), named: true}
			}
		}
	}
	return Source{Path: path, named: true}
}

// expand returns the paths that exist for an absolute one whose last part may be a pattern.
func expand(pattern string) (paths []string) {
	if !filepath.IsAbs(pattern) {
		return nil
	}
	dir, name := filepath.Split(pattern)
	if !strings.Contains(name, "*") {
		if _, err := os.Stat(pattern); err == nil {
			paths = append(paths, pattern)
		}
		return paths
	}
	// filepath.Glob would take brackets in the folder's name for a pattern too.
	entries, _ := os.ReadDir(dir) // a folder that cannot be read has none
	for _, e := range entries {
		if matched, _ := filepath.Match(name, e.Name()); matched {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}

func sameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return a == b || errX == nil && errY == nil && os.SameFile(x, y)
}

// realPath follows the links in a path, if it exists.
func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return filepath.Clean(path)
}

// within says whether path is folder or lies below it. The empty folder is the
// user's scope, which holds every other.
func within(path, folder string) bool {
	rel, err := filepath.Rel(folder, path)
	return folder == "" || path != "" && err == nil && filepath.IsLocal(rel)
}
