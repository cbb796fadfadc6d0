// Package store keeps the broker's state in a database that several processes
// may share.
//
// Each record type has a file of its own, and its SQL keeps to what SQLite and
// PostgreSQL have in common. A change of schema is the next numbered file in
// migrations.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "modernc.org/sqlite" // the "sqlite" driver
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	fileName = "state.db"
	// busyTimeout is how long a write waits for those of other processes.
	busyTimeout = 10 * time.Second
	// maxConnections bounds memory: each has a page cache of its own.
	maxConnections = 4
	// walLimit is the size that the write-ahead log is cut back to after a burst.
	walLimit = 8 << 20
)

// Store is an open database. Its methods may be called concurrently.
type Store struct {
	db   *sql.DB
	path string
	salt []byte

	watchers watchers
	jobs     jobs
}

// Open opens the store in the state folder dir, creating and migrating it as
// needed. A store that a newer version has migrated is left as it is, and the
// error is ErrNewer.
func Open(ctx context.Context, dir string) (*Store, error) {
	path, err := createFile(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("state folder %q cannot be used: %w; give a writable folder with --state-dir", dir, err)
	}
	db, err := sql.Open("sqlite", dataSource(path))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	db.SetMaxOpenConns(maxConnections)
	s := &Store{db: db, path: path}
	if err = s.migrate(ctx); err == nil {
		s.salt, err = s.loadSalt(ctx)
	}
	if err != nil {
		db.Close()
		return nil, s.failed("open", err)
	}
	return s, nil
}

// Close stops the watchers and releases the database.
func (s *Store) Close() error {
	s.watchers.close()
	return s.failed("close", s.db.Close())
}

// createFile makes the database file ahead of SQLite, which would make it
// readable by all, and which gives its other files the mode of this one.
func createFile(ctx context.Context, dir string) (string, error) {
	if dir == "" {
		return "", errors.New("its name is empty")
	}
	path, err := filepath.Abs(filepath.Join(dir, fileName))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	// An existing file must not be opened: closing it would drop the POSIX locks
	// of another Store in this process.
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	unlock, err := lockSchema(ctx, path)
	if err != nil {
		return "", err
	}
	defer unlock()
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return path, nil
	} else if err != nil {
		return "", err
	}
	return path, file.Close()
}

func dataSource(path string) string {
	settings := url.Values{
		// A transaction that starts as a reader cannot wait to become a writer.
		"_txlock": {"immediate"},
		"_pragma": {
			fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds()),
			fmt.Sprintf("journal_size_limit(%d)", walLimit),
			"foreign_keys(1)",
			// With WAL this loses nothing when a process dies, and stays consistent
			// when the power fails.
			"synchronous(NORMAL)",
		},
	}
	slashed := "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: slashed, RawQuery: settings.Encode()}).String()
}

// failed adds to an error what was tried, where, and the remedy if one is known.
func (s *Store) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %s: %s: %w%s", s.path, action, err, remedy(err))
}

func remedy(err error) string {
	var coded interface{ Code() int }
	if !errors.As(err, &coded) {
		return ""
	}
	switch coded.Code() & 0xff {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return "; restore the file from a backup, or move it away to start afresh"
	case sqlite3.SQLITE_FULL:
		return "; free some disk space"
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN:
		return "; make the state folder writable, or give another with --state-dir"
	case sqlite3.SQLITE_BUSY:
		return "; another process holds it locked, and may be suspended"
	}
	return ""
}
