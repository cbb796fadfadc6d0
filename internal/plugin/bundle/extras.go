package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/manifest"
	"github.com/wfmcp/wfmcp/internal/platform/secrets"
)

// The names of the extra files, in a bundle and in a plugin's folder.
const (
	ReadmeFile      = "README.md"
	SampleFile      = "server.yaml"
	WorkflowsFolder = "workflows/"
)

const (
	maxExtras     = 64
	maxExtraBytes = 1 << 20
	maxSampleSize = 16 << 10 // since install prints it
)

// An Extra is a text that a bundle carries for people. Nothing reads it unasked.
type Extra struct {
	// Name is ReadmeFile, SampleFile, or WorkflowsFolder and a file's name.
	Name string `json:"name"`
	Blob
}

// IsWorkflow reports whether the file is one.
func (e Extra) IsWorkflow() bool { return strings.HasPrefix(e.Name, WorkflowsFolder) }

func (e Extra) validate() error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	base, limit := strings.TrimPrefix(e.Name, WorkflowsFolder), maxExtraBytes
	if e.Name == SampleFile {
		limit = maxSampleSize
	}
	switch {
	case !e.IsWorkflow() && e.Name != ReadmeFile && e.Name != SampleFile:
		return fmt.Errorf("it carries %.100q, which is no README, sample or workflow; it may need a newer wfmcp", e.Name)
	case e.IsWorkflow() && (len(base) > 90 || strings.Trim(base, allowed) != "" || !isWorkflowFile(base)):
		return fmt.Errorf("a workflow's file cannot be named %.100q: use up to 90 letters, digits, - and _, with .yaml, .yml or .json", base)
	case !e.hasValidDigests():
		return damaged("%s has no valid digest", e.Name)
	case e.Size < 0 || e.Size > limit:
		return fmt.Errorf("%s is larger than the limit of %d KiB", e.Name, limit>>10)
	}
	return nil
}

func isWorkflowFile(name string) bool {
	return !strings.HasPrefix(name, ".") && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name))
}

func (m *Manifest) validateExtras() error {
	if len(m.Extras) > maxExtras {
		return fmt.Errorf("it carries %d files beside its plugins, and the limit is %d", len(m.Extras), maxExtras)
	}
	for i, e := range m.Extras {
		if err := e.validate(); err != nil {
			return err
		}
		if slices.ContainsFunc(m.Extras[:i], func(other Extra) bool { return other.Name == e.Name }) {
			return fmt.Errorf("it has two files named %s; rename or leave out one", e.Name)
		}
	}
	return nil
}

// ExtraNames returns the name of each extra file.
func (m *Manifest) ExtraNames() (names []string) {
	for _, e := range m.Extras {
		names = append(names, e.Name)
	}
	return names
}

func (m *Manifest) extra(name string) (Extra, error) {
	if i := slices.IndexFunc(m.Extras, func(e Extra) bool { return e.Name == name }); i >= 0 {
		return m.Extras[i], nil
	}
	return Extra{}, fmt.Errorf("bundle %s has no file %.100q; it carries %s", m, name, cmp.Or(strings.Join(m.ExtraNames(), ", "), "none"))
}

// ReadExtra returns one of the bundle's extra files.
func (b *Bundle) ReadExtra(name string) ([]byte, error) {
	e, err := b.extra(name)
	if err != nil {
		return nil, err
	}
	return e.unpack(b.packed[e.Packed])
}

// ReadExtra returns an extra file of the stored bundle that has a digest.
func (l *Library) ReadExtra(ctx context.Context, digest, name string) ([]byte, error) {
	all, err := l.List(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(k *Stored) bool { return k.Digest == digest })
	if i < 0 {
		return nil, errRaced
	}
	e, err := all[i].extra(name)
	if err != nil {
		return nil, err
	}
	packed, err := l.readBlob(ctx, all[i], e.Blob)
	if err != nil {
		return nil, err
	}
	return e.unpack(packed)
}

// An extraSource is a file on disk, and the name that it gets in a bundle.
type extraSource struct{ name, path string }

// extraSources returns the files that the options name, and for each kind that they leave out, those in the plugins' folders.
func (o PackOptions) extraSources(dirs []string) (sources []extraSource, _ error) {
	for _, single := range []extraSource{{ReadmeFile, o.Readme}, {SampleFile, o.Sample}} {
		for _, dir := range dirs {
			path := filepath.Join(dir, single.name)
			if _, err := os.Stat(path); err == nil && single.path == "" {
				single.path = path
			}
		}
		if single.path != "" {
			sources = append(sources, single)
		}
	}
	workflows := o.Workflows
	if len(workflows) == 0 {
		for _, dir := range dirs {
			found, err := workflowsIn(filepath.Join(dir, WorkflowsFolder))
			if err != nil {
				return nil, err
			}
			workflows = append(workflows, found...)
		}
	}
	for _, path := range workflows {
		sources = append(sources, extraSource{WorkflowsFolder + filepath.Base(path), path})
	}
	slices.SortStableFunc(sources, func(a, b extraSource) int { return strings.Compare(a.name, b.name) })
	return sources, nil
}

func workflowsIn(folder string) (paths []string, _ error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if !entry.IsDir() && isWorkflowFile(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, err
}

// readExtra returns a file as the bundle of that name will carry it.
func (o PackOptions) readExtra(source extraSource, bundle string) ([]byte, error) {
	text, err := manifest.ReadFile(source.path, maxExtraBytes)
	switch {
	case err != nil:
		return nil, err
	case !utf8.Valid(text):
		return nil, fmt.Errorf("%s is not UTF-8 text", source.path)
	case source.name == SampleFile:
		return sampleConfig(source.path, text, bundle)
	case source.name != ReadmeFile && o.CheckWorkflow != nil:
		return text, o.CheckWorkflow(source.path, text)
	}
	return text, nil
}

// sampleConfig returns a sample as a piece of a config. One that is only a server's entry is given a name.
func sampleConfig(path string, text []byte, name string) ([]byte, error) {
	sample, err := config.ToJSON(path, text)
	switch has := func(keys ...string) bool { return wire.Get(sample, keys...) != nil }; {
	case err != nil:
		return nil, err
	case has("url"), has("command"), has("wfmcp", "source"):
		named := "mcpServers:\n  " + name + ":\n"
		for line := range strings.Lines(strings.TrimPrefix(strings.TrimSpace(string(text)), "---\n")) {
			named += "    " + line
		}
		text = []byte(named + "\n")
	case !has("mcpServers") && !has("wfmcp"):
		return nil, fmt.Errorf("%s is no sample: write a server's entry, or a config with mcpServers", path)
	}
	sample, err = config.ToJSON(SampleFile, text)
	if err != nil {
		return nil, fmt.Errorf("%s must be YAML or plain JSON: %w", path, err)
	}
	if label := credentialIn(sample); label != "" {
		return nil, fmt.Errorf("%s has a credential in %.80q, which all who get the bundle could read; write a variable such as ${KEY} there", path, label)
	}
	return text, nil
}

// credentialIn returns the name of a setting in a sample's servers that holds a credential,
// or "". Authors copy the entry that they work with.
func credentialIn(sample []byte) (found string) {
	for _, entry := range wire.Members(wire.Get(sample, "mcpServers")) {
		if label, unmovable := secrets.Unmovable(entry); unmovable {
			return label
		}
		secrets.ReplaceCredentials(entry, func(label, value string) string {
			if !secrets.IsPlaceholder(value) {
				found = label
			}
			return value
		})
	}
	return found
}
