package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

const (
	// lockWait bounds the wait for another process's migration.
	lockWait  = time.Minute
	lockRetry = 5 * time.Millisecond
)

// ErrNewer means that a later version of wfmcp has migrated the store.
var ErrNewer = errors.New("it was written by a newer version of wfmcp")

func (s *Store) migrate(ctx context.Context) error {
	files, err := fs.Sub(migrationFiles, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, s.db, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	sources := provider.ListSources()
	latest := sources[len(sources)-1].Version
	if current, err := s.isCurrent(ctx, latest); current || err != nil {
		return err
	}

	unlock, err := lockSchema(ctx, s.path)
	if err != nil {
		return err
	}
	defer unlock()
	if current, err := s.isCurrent(ctx, latest); current || err != nil {
		return err
	}
	// The mode is kept in the file. Two processes that set it at once would fail
	// rather than wait, so it is done under the lock.
	if _, err := s.db.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// isCurrent only reads, whereas goose creates its table when asked.
func (s *Store) isCurrent(ctx context.Context, latest int64) (bool, error) {
	var tables, version int64
	err := s.db.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = $1`, goose.DefaultTablename).Scan(&tables)
	if err != nil || tables == 0 {
		return false, err
	}
	err = s.db.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM `+goose.DefaultTablename).Scan(&version)
	if version > latest {
		return false, fmt.Errorf("%w (schema %d; this one knows %d); upgrade wfmcp, or give another folder with --state-dir", ErrNewer, version, latest)
	}
	return version == latest, err
}

// lockSchema excludes others from creating or migrating the database at path.
// The system releases the lock if its holder dies.
func lockSchema(ctx context.Context, path string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock := flock.New(path+".lock", flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return nil, fmt.Errorf("take the lock for migrations: %w", err)
	}
	return func() { _ = lock.Unlock() }, nil
}
