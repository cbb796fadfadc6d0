// Package file is the sink that appends to a JSON Lines file.
//
// Several processes may share the file without a lock. A batch is one appending
// write, and rotation renames the file to a name that no other has, so two that
// rotate at once leave a short file at worst.
package file

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/sink"
)

const (
	// stamp sorts as time does.
	stamp = "20060102T150405.000000Z"
	// A failed write is tried so often, since rotation by another may be the cause.
	attempts   = 3
	retryDelay = 100 * time.Millisecond
)

type log struct {
	Dir      string `json:"dir"`
	Name     string `json:"name"`
	MaxBytes int64  `json:"max_bytes"`
	Keep     int    `json:"keep"`
}

// Setup makes the sink that the config describes.
func Setup(s *sink.Sink) error {
	l := &log{Name: "events.jsonl", MaxBytes: 100 << 20, Keep: 10}
	s.Write = l.write
	return pdk.Config(l)
}

func (l *log) path(name string) string { return l.Dir + "/" + name }

func (l *log) write(b sink.Batch) error {
	file := l.path(l.Name)
	if info, err := pdk.Stat(file); err == nil && info.Size > 0 && !info.Dir {
		if b.Attempt > 1 || b.Dropped > 0 {
			mend(file, info.Size)
		}
		if info.Size+int64(b.Size) > l.MaxBytes {
			// A file that grows too large is better than events that are lost.
			if err := l.rotate(b.ID); err != nil && !errors.Is(err, pdk.ErrNotFound) {
				pdk.Warnf("cannot rotate %s: %v", file, err)
			}
		}
	}
	err := b.AppendTo(file)
	if b.Attempt < attempts && (errors.Is(err, pdk.ErrFailed) || errors.Is(err, pdk.ErrNotFound)) {
		return sink.Retry(retryDelay, err)
	}
	return err
}

// mend ends a line that a full disk cut short, so that it spoils no other.
func mend(file string, size int64) {
	if last, err := pdk.ReadFileAt(file, size-1, 1); err == nil && string(last) != "\n" {
		_ = pdk.AppendFile(file, []byte("\n")) // the batch's own write reports what is wrong
	}
}

func (l *log) rotate(id string) error {
	ext := path.Ext(l.Name)
	prefix := strings.TrimSuffix(l.Name, ext) + "-"
	if err := pdk.Rename(l.path(l.Name), l.path(prefix+time.Now().UTC().Format(stamp)+"-"+id[:min(len(id), 8)]+ext)); err != nil {
		return err
	}
	entries, err := pdk.ReadDir(l.Dir)
	rotated := slices.DeleteFunc(entries, func(e pdk.FileInfo) bool {
		rest, ours := strings.CutPrefix(e.Name, prefix)
		when, _, _ := strings.Cut(rest, "-")
		_, err := time.Parse(stamp, when)
		return !ours || err != nil || !strings.HasSuffix(rest, ext)
	})
	for _, e := range rotated[:max(0, len(rotated)-l.Keep)] {
		if failure := pdk.Remove(l.path(e.Name)); !errors.Is(failure, pdk.ErrNotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
