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

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	_ "modernc.org/sqlite" // the "sqlite" driver
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	fileName = "state.db"
	// busyTimeout is how long a write waits for those of other processes.
	busyTimeout = 10 * time.Second
	// These bound memory: each connection has a page cache of its own.
	maxWriters, maxReaders = 3, 3
	// walLimit is the size that the write-ahead log is cut back to after a burst.
	walLimit = 8 << 20
	// pageCache is for each connection, which fills it with batches that are written once
	// and seldom read. The system caches the file as well.
	pageCache = 256 << 10
	lockRetry = 5 * time.Millisecond
)

// sqlite is a database in the state folder.
type sqlite struct {
	db   *sql.DB
	path string
}

// Open opens the store in the state folder dir, creating and migrating it as
// needed. A store that a newer version has migrated is left as it is, and the
// error is ErrNewer.
func Open(ctx context.Context, dir string) (*Store, error) {
	path, err := createFile(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("state folder %q cannot be used: %w; give a writable folder with --state-dir", dir, err)
	}
	settings := url.Values{
		// A transaction that starts as a reader cannot wait to become a writer.
		"_txlock": {"immediate"},
		"_pragma": {
			fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds()),
			fmt.Sprintf("journal_size_limit(%d)", walLimit),
			fmt.Sprintf("cache_size(-%d)", pageCache>>10),
			"foreign_keys(1)",
			// With WAL this loses nothing when a process dies, and stays consistent
			// when the power fails.
			"synchronous(NORMAL)",
		},
	}
	s, err := openFile(path, settings)
	if err != nil {
		return nil, err
	}
	second, err := openFile(path, settings)
	if err != nil {
		s.db.Close()
		return nil, err
	}
	s.reader = second.db
	s.db.SetMaxOpenConns(maxWriters)
	s.reader.SetMaxOpenConns(maxReaders)
	if err := s.prepare(ctx); err != nil {
		defer keepLog(ctx, path)()
		s.reader.Close()
		s.db.Close()
		return nil, err
	}
	return s, nil
}

func openFile(path string, settings url.Values) (*Store, error) {
	slashed := "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: slashed, RawQuery: settings.Encode()}).String())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return &Store{db: db, reader: db, database: &sqlite{db, path}}, nil
}

// keepLog has a reader outlast the other connections. The last to close would
// fold a crashed process's log into the file, unless it can only read.
func keepLog(ctx context.Context, path string) (release func()) {
	if log, err := os.Stat(path + "-wal"); err != nil || log.Size() == 0 {
		return func() {}
	}
	reader, err := openFile(path, url.Values{"mode": {"ro"}})
	if err != nil {
		return func() {}
	}
	_, _ = reader.hasTable(ctx, "facts") // any read takes the lock
	return func() { reader.db.Close() }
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
	unlock, err := lockFile(ctx, path)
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

func lockFile(ctx context.Context, path string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock := flock.New(path+".lock", flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return nil, fmt.Errorf("take the lock for migrations: %w", err)
	}
	return func() { _ = lock.Unlock() }, nil
}

func (d *sqlite) lockSchema(ctx context.Context) (unlock func(), err error) {
	unlock, err = lockFile(ctx, d.path)
	if err != nil {
		return nil, err
	}
	// The mode is kept in the file. Two processes that set it at once would fail
	// rather than wait, so it is done under the lock.
	if _, err := d.db.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (d *sqlite) durably(ctx context.Context, fn func(*sql.Tx) error) error {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, "PRAGMA synchronous = FULL"); err != nil {
		return err
	}
	// Should this fail, the connection's later writes are only slower.
	defer func() { _, _ = conn.ExecContext(context.WithoutCancel(ctx), "PRAGMA synchronous = NORMAL") }()
	return transact(ctx, conn, fn)
}

func (d *sqlite) vacuum(ctx context.Context) error {
	if _, err := d.db.ExecContext(ctx, "VACUUM"); err != nil {
		return err
	}
	var busy, pages, moved int
	err := d.db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &pages, &moved)
	if err == nil && busy != 0 {
		return errors.New("another process keeps the log from being emptied")
	}
	return err
}

func (d *sqlite) String() string                        { return d.path }
func (d *sqlite) close() error                          { return d.db.Close() }
func (d *sqlite) river() riverdriver.Driver[*sql.Tx]    { return riversqlite.New(d.db) }
func (*sqlite) now() time.Time                          { return time.Now() }
func (*sqlite) dialect() goose.Dialect                  { return goose.DialectSQLite3 }
func (*sqlite) schema(text string) string               { return text }
func (*sqlite) hasTable() string                        { return `SELECT count(*) FROM sqlite_schema WHERE name = $1` }
func (*sqlite) announce(context.Context, *sql.Tx) error { return nil }
func (*sqlite) pollInterval() time.Duration             { return quickPoll }

func sqliteCode(err error) int {
	var coded interface{ Code() int }
	if !errors.As(err, &coded) {
		return sqlite3.SQLITE_OK
	}
	return coded.Code() & 0xff
}

func (*sqlite) explain(err error) error {
	switch sqliteCode(err) {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return fmt.Errorf("%w; restore the file from a backup, or move it away to start afresh", err)
	case sqlite3.SQLITE_FULL:
		return fmt.Errorf("%w; free some disk space", err)
	case sqlite3.SQLITE_IOERR: // as for a quota, or no room for the log's index
		return fmt.Errorf("%w; if the disk or its quota is full, free some disk space", err)
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN:
		return fmt.Errorf("%w; make the state folder writable, or give another with --state-dir", err)
	case sqlite3.SQLITE_BUSY:
		return fmt.Errorf("%w; another process holds it locked, and may be suspended", err)
	}
	return err
}

// Exists reports whether the state folder dir has a store.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, fileName))
	return err == nil
}
