package artifacts

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Source is what control, and never a tool, says of an artifact.
type Source struct {
	// ID is a UUIDv7. Any number of writes under one, also at once, make one artifact.
	ID     string
	Origin artifact.Origin
	// Trust is the most that the artifact can have.
	Trust                            artifact.Trust
	RunID, SandboxID, ConversationID string
}

// Writer returns the way to store one artifact for an owner. It checks no scope.
func (s *Service) Writer(caller auth.Principal, source Source) artifact.Writer {
	return writer{service: s, caller: caller, owner: caller.Owner, source: source}
}

type writer struct {
	service *Service
	caller  auth.Principal
	owner   string
	source  Source
	// size, if it is positive, is what the content is expected to have.
	size int64
	// digest is as in [artifact.PutOptions].
	digest func() string
}

func (w writer) Write(ctx context.Context, draft artifact.Draft) (artifact.Ref, error) {
	record, _, err := w.write(ctx, draft)
	return record.Ref, err
}

// write stores an artifact. If another attempt has, it returns that one, and the
// content that it has no use for.
func (w writer) write(ctx context.Context, draft artifact.Draft) (_ Record, unused io.Reader, err error) {
	limit, tooLarge := w.service.sizeCap(w.source.Origin)
	if draft.MediaType, err = checkDraft(draft); err != nil {
		return Record{}, nil, err
	} else if w.size > limit {
		return Record{}, nil, tooLarge
	}
	content := bufio.NewReaderSize(draft.Content, minCharge)
	head, err := content.Peek(minCharge)
	if err != nil && err != io.EOF { //nolint:errorlint // An error that only wraps EOF is not the end.
		return Record{}, nil, err
	}
	record := w.describe(draft, head)
	h, earlier, err := w.begin(ctx, &record)
	if h == nil {
		return earlier, content, err
	}

	putting, stop := h.keep(ctx)
	meter := &meter{ctx: putting, hold: h, content: content, charged: record.ChargedBytes, limit: limit}
	var stored artifact.Stored
	if earlier.ID != "" {
		// Once this attempt has succeeded, nothing would remove what a killed one left.
		err = w.service.config.Objects.Delete(putting, h.tenant, h.id)
	}
	if err == nil {
		stored, err = w.service.config.Objects.Put(putting, h.tenant, h.id, meter, artifact.PutOptions{MaxBytes: limit, SHA256: w.digest})
	}
	interruption := context.Cause(putting)
	stop()
	switch {
	case err == nil:
		record, err = w.commit(ctx, h, record, stored)
		return record, nil, err
	case errors.Is(err, artifact.ErrTooLarge):
		err = tooLarge
	case errors.Is(err, artifact.ErrIntegrity):
		err = fault.ArtifactIntegrity.Errorf("the content that came doesn't have the sender's SHA-256, so nothing was stored; check the digest, and send it again")
	case errors.Is(interruption, errHoldLost):
		err = errHoldLost
	case meter.failure != nil || interruption != nil:
		err = cmp.Or(meter.failure, interruption)
	default:
		// Asking the store to tidy up would only delay the answer.
		_, endErr := h.end(ctx, func(c *change) { c.ChargedBytes = max(meter.count, minCharge) })
		return Record{}, nil, errStore(errors.Join(err, endErr))
	}
	w.abandon(ctx, h)
	return Record{}, nil, err
}

// describe returns all of a record that is known from the content's first bytes.
func (w writer) describe(draft artifact.Draft, head []byte) Record {
	source, trust := w.source, artifact.Untrusted
	if source.Trust == artifact.Internal && cmp.Or(draft.Trust, artifact.Internal) == artifact.Internal {
		trust = artifact.Internal
	}
	return Record{
		Tenant: w.caller.Tenant, ID: source.ID, Owner: w.owner, RunID: source.RunID, SandboxID: source.SandboxID, ConversationID: source.ConversationID,
		Origin: source.Origin, Filename: draft.Filename, MediaType: cmp.Or(draft.MediaType, guessMediaType(draft.Filename, head)), Trust: trust,
	}
}

const (
	// turnPatience outlasts the hold of an attempt that was killed.
	turnPatience = holdLength + 10*time.Second
	turnInterval = 100 * time.Millisecond
)

var errTaken = fault.Unavailable.Errorf("an earlier attempt at this artifact is still under way; try again")

// begin waits for its turn, and returns it with the record that was there, if any.
// There is no hold after an error, or if that record is the finished artifact.
func (w writer) begin(ctx context.Context, record *Record) (_ *hold, earlier Record, _ error) {
	s := w.service
	h := s.newHold(record.Tenant, record.ID)
	for began := time.Now(); ; {
		err := h.take(ctx, func(c *change) error {
			if earlier = c.Record; earlier.ID != "" && !expired(earlier) {
				return errTaken
			}
			c.noteExpiry()
			record.ChargedBytes = earlier.ChargedBytes
			c.Record = *record
			err := s.charge(ctx, c, w.size, w.size)
			record.ChargedBytes = c.ChargedBytes
			return err
		})
		switch taken := errors.Is(err, errTaken); {
		case err == nil:
			return h, earlier, nil
		case taken && earlier.Stored:
			return nil, earlier, nil
		case !taken || time.Since(began) > turnPatience:
			return nil, Record{}, err
		}
		select {
		case <-time.After(turnInterval):
		case <-ctx.Done():
			return nil, Record{}, ctx.Err()
		}
	}
}

func (w writer) commit(ctx context.Context, h *hold, record Record, stored artifact.Stored) (Record, error) {
	record.SizeBytes, record.SHA256, record.ChargedBytes = stored.SizeBytes, stored.SHA256, max(stored.SizeBytes, minCharge)
	record.Stored, record.CreatedAt = true, store.Now()
	record.ExpiresAt = w.service.expiry(record)
	committed, err := h.end(ctx, func(c *change) {
		c.Record = record
		c.note(w.caller, "artifact.created", map[string]any{
			"origin": record.Origin, "size_bytes": record.SizeBytes, "sha256": record.SHA256, "media_type": record.MediaType, "trust": record.Trust,
		})
	})
	if err != nil {
		w.abandon(ctx, h)
	}
	return committed, err
}

// abandon removes what a failed attempt has left, unless that is now another attempt's.
func (w writer) abandon(ctx context.Context, h *hold) {
	ctx, cancel := tidying(ctx)
	defer cancel()
	err := h.take(ctx, func(c *change) error {
		if c.ID != "" {
			return h.check(c)
		}
		// It was swept while this attempt stalled, and bytes may have reached the store since.
		c.Tenant, c.ID = h.tenant, h.id
		return nil
	})
	if err == nil {
		err = h.erase(ctx)
	}
	if err != nil && !errors.Is(err, errHoldLost) {
		w.service.config.Log.WarnContext(ctx, "an unfinished artifact is left to be swept", "tenant", h.tenant, "artifact", h.id, "error", err)
	}
}
