package images

import (
	"context"
	"errors"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// An Intake stages and verifies images that tenants bring, and keeps none. Each
// must come with all of its blobs, so knowing a digest gets no one an image. Its
// errors are fit for a tenant: none names a path.
type Intake struct {
	// catalog stays empty, and so has no blob to lend.
	catalog Catalog
}

// OpenIntake returns an intake that stages in dir, which it creates if need be
// and which processes may share. The bound can only lower the catalog's own.
func OpenIntake(dir string, bound Bound) (*Intake, error) {
	if bound.Bytes > maxImageBytes {
		bound = ownBound()
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return &Intake{Catalog{dir: dir, bound: bound}}, nil
}

// Staged is a whole image, which lasts until the function that was given it returns.
type Staged struct {
	Digest    sandbox.Digest
	SizeBytes int64

	dir   blobDir
	blobs []v1.Descriptor
}

// Export writes what [sandbox.Images.InstallImage] takes.
func (s Staged) Export(ctx context.Context, w io.Writer, progress Progress) error {
	return writeBlobs(w, s.dir, s.blobs, progress.start(ctx, StageStoring, totalSize(s.blobs)))
}

// CheckName refuses what can't name an image.
func CheckName(name string) error {
	_, err := parseName(name)
	return err
}

// PullGuarded pulls anonymously, and makes every request through the guard.
func (in *Intake) PullGuarded(ctx context.Context, ref string, guard *egress.Evaluator, progress Progress, use func(Staged) error) error {
	return in.pull(ctx, ref, nil, nil, guard, progress, use)
}

// PullTrusted pulls directly, with the credential's login if it has one.
func (in *Intake) PullTrusted(ctx context.Context, ref string, credential Credential, resolver secret.Resolver, progress Progress, use func(Staged) error) error {
	return in.pull(ctx, ref, []Credential{credential}, resolver, nil, progress, use)
}

func (in *Intake) pull(ctx context.Context, ref string, credentials []Credential, resolver secret.Resolver, guard *egress.Evaluator, progress Progress, use func(Staged) error) error {
	parsed, err := parseName(ref)
	if err != nil {
		return err
	}
	auth, err := login(ctx, parsed.Context().Registry, credentials, resolver)
	if err != nil {
		return fault.Unavailable.Errorf("the service can't read its password for %s; ask the operator to see its log", parsed.Context().Registry).Because(err)
	}
	return in.stage(ctx, use, func(dir blobDir) (v1.Hash, error) {
		return in.catalog.download(ctx, parsed, auth, guard, dir, progress)
	})
}

// Import reads an archive of any kind that [Catalog.Import] takes, to its end
// before it reports any progress. Among several images, the name chooses one.
func (in *Intake) Import(ctx context.Context, archive io.Reader, name string, progress Progress, use func(Staged) error) error {
	if err := CheckName(name); err != nil {
		return err
	}
	return in.stage(ctx, use, func(dir blobDir) (v1.Hash, error) {
		file, err := os.CreateTemp(string(dir), "archive-")
		if err != nil {
			return v1.Hash{}, err
		}
		defer os.Remove(file.Name())
		defer file.Close()
		size, err := io.Copy(file, in.catalog.bound.reader("the archive", archive))
		if err != nil {
			return v1.Hash{}, err
		} else if size == 0 {
			return v1.Hash{}, sandbox.ErrRejected.Errorf("the archive is empty; send a tar file")
		}
		job := &importer{catalog: &in.catalog, staged: dir, path: "/archive", name: name, progress: progress}
		return job.stageTarball(ctx, file, size)
	})
}

func (in *Intake) stage(ctx context.Context, use func(Staged) error, fill func(blobDir) (v1.Hash, error)) error {
	err := in.catalog.staged(ctx, func(dir blobDir) error {
		id, err := fill(dir)
		if err != nil {
			return err
		}
		blobs, err := dir.contents(id)
		if err != nil {
			return err
		}
		return use(Staged{Digest: sandbox.Digest(id.String()), SizeBytes: totalSize(blobs), dir: dir, blobs: blobs})
	})
	_, ofControl := errors.AsType[*fault.Error](err)
	_, ofPort := errors.AsType[*sandbox.Error](err)
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err == nil || ofControl || ofPort:
		return err
	}
	return fault.Unavailable.Errorf("the service can't stage the image (%s); try again, and see its log if this goes on", sandbox.Cause(err)).Because(err)
}

// Sweep deletes what dead processes left, unless someone is staging.
func (in *Intake) Sweep(ctx context.Context) error {
	return in.catalog.staged(ctx, func(blobDir) error { return nil })
}
