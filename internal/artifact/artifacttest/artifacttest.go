// Package artifacttest holds the contract of [artifact.Store], which every store
// must pass unchanged. Start at [Run].
package artifacttest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/google/uuid"

	"github.com/glovebox-sh/glovebox/internal/artifact"
)

// Subject is an empty store, and the means to look behind it.
type Subject struct {
	artifact.Store
	// List returns the keys of its objects, and a name for each unfinished one.
	List func(testing.TB) (objects, unfinished []string)
	// Cut makes it unreachable, until Mend.
	Cut, Mend func(testing.TB)
}

const (
	tenant = "acme"
	// part is where a store may begin to send content in pieces, and large is beyond it.
	part  = 5 << 20
	large = part + 1000
)

var roomy = artifact.PutOptions{MaxBytes: 1 << 30}

// Run runs the contract, with a new subject for each case.
func Run(t *testing.T, open func(*testing.T) Subject) {
	for name, test := range map[string]func(*testing.T, Subject){
		"content comes back":                 contentComesBack,
		"seeking":                            seeking,
		"tenants are apart":                  tenantsAreApart,
		"unsafe names are refused":           unsafeNamesAreRefused,
		"a failed put stores nothing":        aFailedPutStoresNothing,
		"a failed put spares an earlier one": aFailedPutSparesAnEarlierOne,
		"racing puts don't mix":              racingPutsDoNotMix,
		"delete":                             deleting,
		"delete ends an unfinished put":      deleteEndsAnUnfinishedPut,
		"an outage":                          anOutage,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// NewID returns an artifact's id.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// Content returns bytes that are the same for one size, and unlike those of any other.
func Content(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, size))).Read(content) // It never fails.
	return content
}

func digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// then returns a reader of content that ends with what last returns.
func then(content []byte, last func() error) io.Reader {
	return io.MultiReader(bytes.NewReader(content), iofunc.Reader(func([]byte) (int, error) { return 0, last() }))
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (s Subject) put(t *testing.T, tenant string, content []byte) (id string) {
	t.Helper()
	id = NewID()
	_, err := s.Put(t.Context(), tenant, id, bytes.NewReader(content), roomy)
	wantError(t, "put", err, nil)
	return id
}

func (s Subject) read(t *testing.T, tenant, id string) ([]byte, error) {
	object, err := s.Open(t.Context(), tenant, id)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(object)
	return content, errors.Join(err, object.Close())
}

func (s Subject) wantContent(t *testing.T, tenant, id string, want []byte) {
	t.Helper()
	if got, err := s.read(t, tenant, id); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes, %v; want the %d that were put", len(got), err, len(want))
	}
}

func (s Subject) wantMissing(t *testing.T, tenant, id string) {
	t.Helper()
	_, err := s.Open(t.Context(), tenant, id)
	wantError(t, "open", err, artifact.ErrNotFound)
}

func (s Subject) wantKeys(t *testing.T, want ...string) {
	t.Helper()
	objects, unfinished := s.List(t)
	slices.Sort(objects)
	if slices.Sort(want); !slices.Equal(objects, want) || len(unfinished) > 0 {
		t.Errorf("the store holds %q, and %q unfinished; want only %q", objects, unfinished, want)
	}
}

func key(tenant, id string) string { return tenant + "/" + id[34:] + "/" + id }

func contentComesBack(t *testing.T, s Subject) {
	for _, size := range []int{0, 1, 100_000, part - 1, part, 2*part + 1} {
		id, content, ended := NewID(), Content(size), false
		// The sender knows its digest only at the end.
		stored, err := s.Put(t.Context(), tenant, id, then(content, func() error { ended = true; return io.EOF }), artifact.PutOptions{
			MaxBytes: int64(size),
			SHA256: func() string {
				if !ended {
					t.Error("the digest was asked for before the end")
				}
				s.wantMissing(t, tenant, id)
				return digest(content)
			},
		})
		if want := (artifact.Stored{SizeBytes: int64(size), SHA256: digest(content)}); err != nil || stored != want {
			t.Fatalf("put = %+v, %v; want %+v", stored, err, want)
		}
		s.wantContent(t, tenant, id, content)
	}
}

func seeking(t *testing.T, s Subject) {
	for _, size := range []int{0, 1, 300, large} {
		content := Content(size)
		object, err := s.Open(t.Context(), tenant, s.put(t, tenant, content))
		wantError(t, "open", err, nil)
		oracle, random := bytes.NewReader(content), rand.New(rand.NewPCG(uint64(size), 0))
		for range 20 {
			offset, whence, length := int64(random.IntN(2*size+3)-size-1), random.IntN(3), random.Int64N(100)
			want, wantErr := oracle.Seek(offset, whence)
			if got, err := object.Seek(offset, whence); (err == nil) != (wantErr == nil) || err == nil && got != want {
				t.Fatalf("in %d bytes, Seek(%d, %d) = %d, %v; want %d, %v", size, offset, whence, got, err, want, wantErr)
			}
			wanted, _ := io.ReadAll(io.LimitReader(oracle, length)) // It is memory.
			if got, err := io.ReadAll(io.LimitReader(object, length)); err != nil || !bytes.Equal(got, wanted) {
				t.Fatalf("in %d bytes, after Seek(%d, %d), read %x, %v; want %x", size, offset, whence, got, err, wanted)
			}
		}
		wantError(t, "close", object.Close(), nil)
	}
}

func tenantsAreApart(t *testing.T, s Subject) {
	var keys []string
	for _, name := range []string{"a", "a..b", "Org:eu@example.com", "incoming", strings.Repeat("Z", 128)} {
		id := s.put(t, name, []byte(name))
		s.wantMissing(t, tenant, id)
		wantError(t, "delete as another", s.Delete(t.Context(), tenant, id), nil)
		s.wantContent(t, name, id, []byte(name))
		keys = append(keys, key(name, id))
	}
	s.wantKeys(t, keys...)
}

func unsafeNamesAreRefused(t *testing.T, s Subject) {
	id := s.put(t, tenant, []byte("kept"))
	for _, names := range [][2]string{
		{"", id},
		{"..", id},
		{"other/../" + tenant, id},
		{tenant, ""},
		{tenant, "../" + id[34:] + "/" + id},
		{tenant, strings.ToUpper(id)},
	} {
		_, putErr := s.Put(t.Context(), names[0], names[1], strings.NewReader("replaced"), roomy)
		_, openErr := s.read(t, names[0], names[1])
		for _, err := range []error{putErr, openErr, s.Delete(t.Context(), names[0], names[1])} {
			if err == nil || errors.Is(err, artifact.ErrUnavailable) {
				t.Errorf("%q: got %v, want a refusal that is not worth a retry", names, err)
			}
		}
	}
	s.wantKeys(t, key(tenant, id))
	s.wantContent(t, tenant, id, []byte("kept"))
}

// failPuts has puts of an id fail in every way that is not the store's fault.
func (s Subject) failPuts(t *testing.T, id string, size int) {
	t.Helper()
	content, broken := Content(size), errors.New("the sender broke")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	claiming := func(digest string) artifact.PutOptions {
		return artifact.PutOptions{MaxBytes: roomy.MaxBytes, SHA256: func() string { return digest }}
	}
	for _, c := range []struct {
		content io.Reader
		options artifact.PutOptions
		want    error
	}{
		{bytes.NewReader(content), artifact.PutOptions{MaxBytes: int64(size) - 1}, artifact.ErrTooLarge},
		{iotest.DataErrReader(bytes.NewReader(content)), artifact.PutOptions{MaxBytes: int64(size) - 1}, artifact.ErrTooLarge},
		{rand.NewChaCha8([32]byte{}), artifact.PutOptions{MaxBytes: int64(size)}, artifact.ErrTooLarge},
		{bytes.NewReader(content), artifact.PutOptions{}, artifact.ErrTooLarge},
		{bytes.NewReader(content), claiming(digest(content[1:])), artifact.ErrIntegrity},
		{bytes.NewReader(content), claiming(""), artifact.ErrIntegrity},
		{then(content, func() error { return broken }), roomy, broken},
		// This is how a request's body ends when its sender hangs up.
		{then(content, func() error { return io.ErrUnexpectedEOF }), roomy, io.ErrUnexpectedEOF},
		{then(content, func() error { cancel(); return nil }), roomy, context.Canceled},
	} {
		if _, err := s.Put(ctx, tenant, id, c.content, c.options); !errors.Is(err, c.want) || errors.Is(err, artifact.ErrUnavailable) {
			t.Errorf("with %d bytes: got %v, want only %v", size, err, c.want)
		}
	}
}

func aFailedPutStoresNothing(t *testing.T, s Subject) {
	for _, size := range []int{10, large} {
		s.failPuts(t, NewID(), size)
		s.wantKeys(t)
	}
}

func aFailedPutSparesAnEarlierOne(t *testing.T, s Subject) {
	id := s.put(t, tenant, []byte("earlier"))
	s.failPuts(t, id, large)
	s.wantContent(t, tenant, id, []byte("earlier"))
}

func racingPutsDoNotMix(t *testing.T, s Subject) {
	id, contents := NewID(), [][]byte{Content(large), Content(large + 1)}
	var racing, written sync.WaitGroup
	written.Add(len(contents))
	for _, content := range contents {
		racing.Go(func() {
			arrive := sync.OnceFunc(written.Done)
			defer arrive()
			if _, err := s.Put(t.Context(), tenant, id, then(content, func() error { arrive(); written.Wait(); return io.EOF }), roomy); err != nil {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	if got, err := s.read(t, tenant, id); err != nil || !bytes.Equal(got, contents[0]) && !bytes.Equal(got, contents[1]) {
		t.Errorf("read %d bytes, %v, which is neither content", len(got), err)
	}
	s.wantKeys(t, key(tenant, id))
}

func deleting(t *testing.T, s Subject) {
	wantError(t, "delete in an empty store", s.Delete(t.Context(), tenant, NewID()), nil)
	id, kept := s.put(t, tenant, Content(large)), s.put(t, tenant, nil)
	for range 2 {
		wantError(t, "delete", s.Delete(t.Context(), tenant, id), nil)
	}
	s.wantMissing(t, tenant, id)
	s.wantKeys(t, key(tenant, kept))
}

// To Delete, a Put that is waiting for content is no different from one that was killed.
func deleteEndsAnUnfinishedPut(t *testing.T, s Subject) {
	begin := func(id string) (finish func() error) {
		content, sender := io.Pipe()
		outcome := make(chan error, 1)
		t.Cleanup(func() { sender.CloseWithError(context.Canceled) })
		go func() {
			_, err := s.Put(t.Context(), tenant, id, content, roomy)
			content.CloseWithError(err)
			outcome <- err
		}()
		_, err := sender.Write(Content(large))
		wantError(t, "send", err, nil)
		return func() error { sender.Close(); return <-outcome }
	}
	wantUnfinished := func(want int) {
		t.Helper()
		if objects, unfinished := s.List(t); len(objects) > 0 || len(unfinished) != want {
			t.Fatalf("the store holds %q, and %q unfinished; want only %d unfinished", objects, unfinished, want)
		}
	}
	id, otherID := NewID(), NewID()
	first, second, other := begin(id), begin(id), begin(otherID)
	wantUnfinished(3)
	wantError(t, "delete", s.Delete(t.Context(), tenant, id), nil)
	wantUnfinished(1)
	wantError(t, "the first put", first(), artifact.ErrUnavailable)
	wantError(t, "the second put", second(), artifact.ErrUnavailable)
	wantError(t, "the put of another", other(), nil)
	s.wantKeys(t, key(tenant, otherID))
}

func anOutage(t *testing.T, s Subject) {
	id, interrupted := s.put(t, tenant, []byte("kept")), NewID()
	_, err := s.Put(t.Context(), tenant, interrupted, then(Content(large), func() error { s.Cut(t); return io.EOF }), roomy)
	wantError(t, "a put that is cut off", err, artifact.ErrUnavailable)
	_, err = s.Put(t.Context(), tenant, NewID(), strings.NewReader("lost"), roomy)
	wantError(t, "put", err, artifact.ErrUnavailable)
	_, err = s.Open(t.Context(), tenant, id)
	wantError(t, "open", err, artifact.ErrUnavailable)
	wantError(t, "delete", s.Delete(t.Context(), tenant, id), artifact.ErrUnavailable)

	s.Mend(t)
	wantError(t, "delete afterwards", s.Delete(t.Context(), tenant, interrupted), nil)
	s.wantKeys(t, key(tenant, id))
	s.wantContent(t, tenant, id, []byte("kept"))
}
