package bundle

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/manifest"
	"github.com/wfmcp/wfmcp/internal/testing/mcptest"
)

func folderWith(t *testing.T, files map[string]string) string {
	dir := folder(t, source("one", "1.0.0", manifest.Grants{}), tinyModule("one"))
	for name, text := range files {
		path := filepath.Join(dir, name)
		ok(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	}
	return dir
}

func TestExtrasAreCarriedAndSigned(t *testing.T) {
	key, _ := testKey(1)
	dir := folderWith(t, map[string]string{
		"README.md": "# One\n", "server.yaml": "# Yours.\nwfmcp: {source: one}\n", "workflows/a.yaml": "", "workflows/b.json": "", "workflows/notes.txt": "",
		"other.md": "# Other\n", "entry.json": "{\n\t\"url\": \"https://a.test\"\n}",
	})
	b := must(Pack([]string{dir}, PackOptions{Key: key}))
	if got := strings.Join(b.ExtraNames(), " "); got != "README.md server.yaml workflows/a.yaml workflows/b.json" || b.Format != extrasFormat {
		t.Errorf("format %d carries %s", b.Format, got)
	}
	if got := b.Sample(); got != "mcpServers:\n  one:\n    # Yours.\n    wfmcp: {source: one}" {
		t.Errorf("the sample is %q", got)
	}
	_, err := b.ReadExtra("plugin.json")
	fails(t, err, "it carries README.md, server.yaml")

	changed := bytes.Clone(b.Bytes())
	changed[bytes.Index(changed, b.packed[b.Extras[0].Packed])+10] ^= 1
	_, err = Parse(changed)
	fails(t, err, "README.md.zst: it does not match its digest")

	b = must(Pack([]string{dir}, PackOptions{Readme: dir + "/other.md", Sample: dir + "/entry.json", Workflows: []string{dir + "/workflows/b.json"}}))
	if got := string(must(b.ReadExtra(ReadmeFile))); got != "# Other\n" || len(b.Extras) != 3 || !strings.Contains(b.Sample(), "a.test") {
		t.Errorf("it carries %v, with the README %q", b.ExtraNames(), got)
	}
}

func TestBadExtrasAreRefused(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"is not UTF-8":        {"README.md": "\xff"},
		"limit of 1024 KiB":   {"README.md": strings.Repeat("x", maxExtraBytes+1)},
		"limit of 16 KiB":     {"server.yaml": "url: " + strings.Repeat("x", maxSampleSize)},
		`in "Authorization"`:  {"server.yaml": "url: https://a.test\nheaders: {Authorization: Bearer 0f3c9a7e51d2b864}"},
		`in "password"`:       {"server.yaml": "mcpServers: {a: {wfmcp: {source: one, config: {password: hunter2}}}}"},
		`in "API_KEY"`:        {"server.yaml": "command: a\nenv: {API_KEY: '${A:-${B:-0f3c9a7e51d2b864}}'}"},
		`in "DB"`:             {"server.yaml": "command: a\nenv: {DB: '${1:-postgres://me:p4ssword@db}'}"},
		"is no sample":        {"server.yaml": "name: one"},
		"server.yaml:":        {"server.yaml": "a: ]"},
		"cannot be named":     {"workflows/a;b.yaml": ""},
		"the checker says no": {"workflows/bad.yaml": "bad"},
	} {
		_, err := Pack([]string{folderWith(t, files)}, PackOptions{CheckWorkflow: func(_ string, text []byte) error {
			if string(text) == "bad" {
				return errors.New("the checker says no")
			}
			return nil
		}})
		fails(t, err, want)
	}
	b := must(Pack([]string{folderWith(t, map[string]string{"README.md": "x"})}, PackOptions{}))
	for name, want := range map[string]string{"../x": "no README", "workflows/../x.yaml": "cannot be named", "workflows/$(x).yaml": "cannot be named"} {
		m := b.Manifest
		m.Extras = []Extra{{name, b.Extras[0].Blob}}
		fails(t, m.validate(), want)
	}
	b.Format = plainFormat
	fails(t, b.validate(), "does not give the format")
}

// The digest is that of what the first release packs from the same folder and key.
func TestAPlainBundleKeepsFormatOne(t *testing.T) {
	key, _ := testKey(1)
	b := pack(t, key, source("one", "1.0.0", manifest.Grants{KeyValue: true}))
	if b.Format != plainFormat || b.Digest != "sha256:1785c4f177f2a964326fee2ba54bb0a3bdfa38d18f046a3b0d7f257cc9aecf3d" {
		t.Errorf("it has format %d and the digest %s", b.Format, b.Digest)
	}
}

func TestSampleIsMadeFromTheManifests(t *testing.T) {
	plugin := func(kind manifest.Kind, name string) manifest.Manifest {
		return manifest.Manifest{Name: name, Version: "1.0.0", Kind: kind, ABI: manifest.ABI}
	}
	weather := plugin(manifest.Source, "weather")
	weather.ConfigSchema, weather.Capabilities.HTTP.Connection = []byte(`{"required":["units"]}`), true
	for _, row := range []struct {
		plugins []manifest.Manifest
		want    []string
	}{
		{[]manifest.Manifest{weather, plugin(manifest.Auth, "key")}, []string{"  weather:\n    url:", "source: weather", `config: {"units": ...}`, "auth: {plugin: key}"}},
		{[]manifest.Manifest{plugin(manifest.Interceptor, "a"), plugin(manifest.Wrapper, "b")}, []string{"interceptors: [{plugin: a}]", "wrappers: [{plugin: b}]"}},
		{[]manifest.Manifest{plugin(manifest.Transport, "a")}, []string{"transport: a"}},
		{[]manifest.Manifest{plugin(manifest.Sink, "a")}, []string{"wfmcp:\n  sinks: [{plugin: a}]"}},
	} {
		sample := pack(t, nil, row.plugins...).Sample()
		mcptest.Contains(t, sample, row.want...)
		if !strings.HasPrefix(sample, "mcpServers:") {
			sample = "mcpServers: {}\n" + sample
		}
		if _, err := config.Parse([]byte(strings.ReplaceAll(sample, "...", "filled.test")), "yaml"); err != nil {
			t.Errorf("%s\ndoes not load: %v", sample, err)
		}
	}
}

func TestInstallSaysHowToUseIt(t *testing.T) {
	r := newRig(t)
	m := source("hello", "1.0.0", manifest.Grants{})
	m.Author, m.License, m.Homepage = "Acme", "MIT", "https://acme.test"
	r.folder("v1", m, guest(buildOne))
	r.Write("v1/README.md", "Says hello.\x1b[2J\n")
	r.Write("v1/server.yaml", "wfmcp: {source: hello}\n")
	r.Write("v1/workflows/which.yaml", "name: which\nsteps: [{id: a}]\n")
	r.bundle("pack v1 --key acme.key -o v1.wfb").Fails("which.yaml:2")
	r.Write("v1/workflows/which.yaml", "name: which\nsources: [hello]\nsteps: [{id: a, use: hello.build}]\n")
	r.bundle("pack v1 --key acme.key -o v1.wfb").OK()
	mcptest.Contains(t, r.bundle("show v1.wfb README.md").OK(), `Says hello.\x1b[2J`)
	r.bundle("show hello").Fails("no bundle named")

	said := r.bundle("install v1.wfb --trust acme.pub --yes").OK()
	mcptest.Contains(t, said, "author: Acme", "license: MIT", "homepage: https://acme.test", "wfmcp bundle show hello README.md",
		"wfmcp bundle show hello workflows/which.yaml | wfmcp workflow save -")
	// Do as it says.
	_, sample, _ := strings.Cut(said, "config:\n\n")
	sample, _, _ = strings.Cut(sample, "\n\n")
	r.ConfigPath = r.Write("pasted.yaml", sample)
	ok(t, os.Remove(filepath.Join(r.Dir, "v1.wfb")))
	save := r.Command("workflow", "save", "-")
	save.Stdin = strings.NewReader(r.bundle("show hello workflows/which.yaml").OK())
	mcptest.Run(t, save).OK()
	mcptest.Contains(t, r.Run("workflow", "run", "which").OK(), buildOne)
	mcptest.Contains(t, r.bundle("show hello").OK(), "files:  README.md, server.yaml, workflows/which.yaml")
	mcptest.Contains(t, r.Run("plugin", "inspect", "hello").OK(), "license: MIT")
}
