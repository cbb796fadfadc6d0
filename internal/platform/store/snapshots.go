package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// snapshotsTopic only orders writers: a process lists what it has found itself.
	snapshotsTopic = "snapshots"
	// maxProfiles is how many snapshots one fingerprint keeps: the latest.
	maxProfiles = 16
	// snapshotLifetime is how long a fingerprint's snapshots outlast their last use.
	snapshotLifetime = 90 * 24 * time.Hour
	// useResolution keeps nearly every read free of writes.
	useResolution = 24 * time.Hour
	// maxParameters is how many values go into one query.
	maxParameters = 100
)

// Snapshot is what an upstream listed to one kind of client.
type Snapshot struct {
	// Fingerprint identifies the upstream.
	Fingerprint string
	// Profile identifies the kind of client: its era and capabilities.
	Profile string
	Data    []byte
	// Updated is kept to the millisecond. PutSnapshot takes zero to mean now.
	Updated time.Time
}

// PutSnapshot adds or replaces a snapshot. It also prunes: the oldest profiles
// of this fingerprint beyond 16, and fingerprints that were neither read nor
// written for 90 days.
func (s *Store) PutSnapshot(ctx context.Context, snap Snapshot) error {
	now := time.Now()
	if snap.Updated.IsZero() {
		snap.Updated = now
	}
	if snap.Data == nil {
		snap.Data = []byte{}
	}
	expiry := now.Add(-snapshotLifetime).UnixMilli()
	return s.failed("write a snapshot", s.writeAll(ctx, ordered(snapshotsTopic),
		statement{`INSERT INTO snapshots (fingerprint, profile, updated, data, profile_digest) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (fingerprint, profile_digest) DO UPDATE SET updated = excluded.updated, data = excluded.data`,
			[]any{snap.Fingerprint, snap.Profile, snap.Updated.UnixMilli(), snap.Data, fmt.Sprintf("%x", sha256.Sum256([]byte(snap.Profile)))}},
		statement{`INSERT INTO snapshot_uses (fingerprint, used) VALUES ($1, $2)
			ON CONFLICT (fingerprint) DO UPDATE SET used = excluded.used`,
			[]any{snap.Fingerprint, now.UnixMilli()}},
		statement{`DELETE FROM snapshots WHERE fingerprint = $1 AND profile <> $2 AND profile NOT IN (
			SELECT profile FROM snapshots WHERE fingerprint = $1 AND profile <> $2 ORDER BY updated DESC LIMIT $3)`,
			[]any{snap.Fingerprint, snap.Profile, maxProfiles - 1}},
		statement{`DELETE FROM snapshots WHERE fingerprint IN (SELECT fingerprint FROM snapshot_uses WHERE used < $1)`,
			[]any{expiry}},
		statement{`DELETE FROM snapshot_uses WHERE used < $1`, []any{expiry}},
	))
}

// Snapshots returns all snapshots of the given fingerprints, ordered by
// fingerprint and profile. It counts as a use of them.
func (s *Store) Snapshots(ctx context.Context, fingerprints []string) ([]Snapshot, error) {
	var found []Snapshot
	touches := []statement{ordered(snapshotsTopic)}
	now := time.Now()
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(fingerprints))), maxParameters) {
		list, args := parameterList(some)
		stale := false
		err := s.each(ctx, statement{`SELECT s.fingerprint, s.profile, s.updated, s.data, u.used
			FROM snapshots s JOIN snapshot_uses u ON u.fingerprint = s.fingerprint
			WHERE s.fingerprint IN ` + list, args},
			func(rows *sql.Rows) (bool, error) {
				var snap Snapshot
				var updated, used int64
				err := rows.Scan(&snap.Fingerprint, &snap.Profile, &updated, &snap.Data, &used)
				snap.Updated = time.UnixMilli(updated)
				found = append(found, snap)
				stale = stale || now.Sub(time.UnixMilli(used)) > useResolution
				return true, err
			})
		if err != nil {
			return nil, s.failed("read snapshots", err)
		}
		if stale {
			touches = append(touches, statement{
				`UPDATE snapshot_uses SET used = $` + strconv.Itoa(len(args)+1) + ` WHERE fingerprint IN ` + list,
				append(args, now.UnixMilli())})
		}
	}
	if len(touches) > 1 {
		note := &hint{key: [3]string{"use", strings.Join(fingerprints, " ")}, write: func(ctx context.Context) error {
			return s.failed("note the use of snapshots", s.writeAll(ctx, touches...))
		}}
		_ = s.hints.add(note) // failing that, the next read notes it
	}
	// The database would copy each one's data to sort them.
	slices.SortFunc(found, func(a, b Snapshot) int {
		return cmp.Or(strings.Compare(a.Fingerprint, b.Fingerprint), strings.Compare(a.Profile, b.Profile))
	})
	return found, nil
}

// parameterList returns "($1,$2,…)" and the values for it.
func parameterList(values []string) (string, []any) {
	marks, args := make([]string, len(values)), make([]any, len(values))
	for i, value := range values {
		marks[i], args[i] = "$"+strconv.Itoa(i+1), value
	}
	return "(" + strings.Join(marks, ",") + ")", args
}
