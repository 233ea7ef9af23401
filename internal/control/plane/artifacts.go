package plane

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/artifact/fsstore"
	"github.com/glovebox-sh/glovebox/internal/artifact/s3store"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/tlsfiles"
)

func (p *Plane) openArtifactStore(ctx context.Context) (artifact.Store, error) {
	settings := p.config.Settings
	switch {
	case settings.Artifacts.S3.Bucket != "":
		return p.openBucket(ctx)
	case settings.Artifacts.Directory != "":
		objects, err := fsstore.Open(settings.Artifacts.Directory)
		if err != nil {
			return nil, settings.Blame("artifacts.directory", fmt.Errorf("can't use artifacts.directory (%w); check the path and its permissions", err))
		}
		return objects, nil
	case settings.Database.URL != "":
		// This is no refusal, since one replica on PostgreSQL is sound.
		p.config.Log.Warn("artifacts are kept in this replica's data directory, where no other can read or delete them; " +
			"set artifacts.s3, or artifacts.directory to one that all replicas share")
	}
	objects, err := fsstore.Open(p.config.Data.Artifacts())
	return objects, p.config.Data.Explain(err)
}

// openBucket refuses settings that can't work. A bucket that is down gets only a
// warning, as all but artifacts can do without it.
func (p *Plane) openBucket(ctx context.Context) (artifact.Store, error) {
	settings, s3 := p.config.Settings, p.config.Settings.Artifacts.S3
	credentials, err := p.bucketCredentials(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	trust, err := tlsfiles.Client(s3.CAFile)
	if err != nil {
		return nil, settings.Blame("artifacts.s3.ca_file", err)
	}
	objects, err := s3store.New(s3store.Config{
		Endpoint: s3.Endpoint, Bucket: s3.Bucket, Region: s3.Region, Prefix: s3.Prefix,
		Credentials: credentials, TLS: trust, Timeout: time.Duration(s3.Timeout),
	})
	if err != nil {
		return nil, settings.Blame("artifacts.s3.endpoint", fmt.Errorf("artifacts.s3.endpoint can't be used (%w); write it like https://HOST:PORT", err))
	}

	ctx, cancel := context.WithCancel(ctx)
	var checking sync.WaitGroup
	checking.Go(func() {
		if err := objects.Check(ctx); err != nil && ctx.Err() == nil {
			p.config.Log.Warn("artifacts will fail until their bucket answers; check it, and artifacts.s3", "error", err)
		}
	})
	p.undo = append(p.undo, func() error {
		cancel()
		checking.Wait()
		objects.Close()
		return nil
	})
	return objects, nil
}

func (p *Plane) bucketCredentials(ctx context.Context) (s3store.Credentials, error) {
	settings, s3 := p.config.Settings, p.config.Settings.Artifacts.S3
	if s3.AmbientCredentials {
		return s3store.Ambient(), nil
	}
	resolve := func(setting, reference string) (string, error) {
		value, err := secret.NewResolver(os.LookupEnv).Resolve(ctx, secret.Reference(reference))
		if err != nil {
			return "", settings.Blame(setting, fmt.Errorf("%s: %w", setting, err))
		}
		return value.Reveal(), nil
	}
	read := func() (string, string, error) {
		id, idErr := resolve("artifacts.s3.access_key_id", s3.AccessKeyID)
		key, keyErr := resolve("artifacts.s3.secret_access_key", s3.SecretAccessKey)
		return id, key, cmp.Or(idErr, keyErr)
	}
	_, _, err := read()
	return s3store.Keys(read), err
}
