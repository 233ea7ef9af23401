// Package s3store keeps artifacts in a bucket of S3, or of any server that speaks it.
//
// A request that fails is tried again twice. One that stalls is not, so that
// callers hear of an outage within one timeout.
package s3store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/glovebox-sh/glovebox/internal/artifact"
)

const attempts = 3

// Config names a bucket, and says how to reach it.
type Config struct {
	Endpoint string
	Bucket   string
	// Region, if it is empty, is read from the endpoint's name or asked of the server.
	Region string
	// Prefix, if there is one, goes before each key with a slash.
	Prefix      string
	Credentials Credentials
	TLS         *tls.Config
	// Timeout is how long the server may make no progress.
	Timeout time.Duration
}

// Store is an [artifact.Store].
type Store struct {
	client         *minio.Core
	transport      *http.Transport
	bucket, prefix string
	timeout        time.Duration
}

// New returns a store, without calling it.
func New(c Config) (*Store, error) {
	endpoint, err := url.Parse(c.Endpoint)
	if err != nil {
		return nil, err
	}
	// An object's bytes are wanted as they are, so nothing may be decompressed.
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.TLS, TLSHandshakeTimeout: c.Timeout,
		DisableCompression: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: 15 * time.Second,
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: c.Credentials.source, Secure: endpoint.Scheme != "http", Transport: transport, Region: c.Region, MaxRetries: attempts,
	})
	if err != nil {
		return nil, err
	}
	return &Store{client: client, transport: transport, bucket: c.Bucket, prefix: c.Prefix, timeout: c.Timeout}, nil
}

// Close closes the connections that are not in use.
func (s *Store) Close() { s.transport.CloseIdleConnections() }

// Check says why the bucket can't be used, if it can't.
func (s *Store) Check(ctx context.Context) error {
	return artifact.Unavailable(ctx, s.call(ctx, func(w *watch) error {
		exists, err := s.client.BucketExists(w, s.bucket)
		if err == nil && !exists {
			return fmt.Errorf("there is no bucket %q", s.bucket)
		}
		return err
	}))
}

func (s *Store) key(tenant, id string) (string, error) {
	key, err := artifact.Key(tenant, id)
	return path.Join(s.prefix, key), err
}

// Delete implements [artifact.Store].
func (s *Store) Delete(ctx context.Context, tenant, id string) error {
	key, err := s.key(tenant, id)
	if err != nil {
		return err
	}
	// Uploads go first, so that none becomes the object after it has gone.
	if err = s.abortAll(ctx, key); err == nil {
		err = s.call(ctx, func(w *watch) error {
			return ignoring(minio.NoSuchKey, s.client.RemoveObject(w, s.bucket, key, minio.RemoveObjectOptions{}))
		})
	}
	return artifact.Unavailable(ctx, err)
}

// abortAll ends a key's unfinished uploads. Ids are of one length, so no key begins with another.
func (s *Store) abortAll(ctx context.Context, key string) error {
	var page minio.ListMultipartUploadsResult
	for {
		err := s.call(ctx, func(w *watch) (err error) {
			page, err = s.client.ListMultipartUploads(w, s.bucket, key, page.NextKeyMarker, page.NextUploadIDMarker, "", 1000)
			return err
		})
		for i := 0; err == nil && i < len(page.Uploads); i++ {
			err = s.abort(ctx, key, page.Uploads[i].UploadID)
		}
		if err != nil || !page.IsTruncated {
			return err
		}
	}
}

func (s *Store) abort(ctx context.Context, key, uploadID string) error {
	return s.call(ctx, func(w *watch) error {
		return ignoring(minio.NoSuchUpload, s.client.AbortMultipartUpload(w, s.bucket, key, uploadID))
	})
}

func hasCode(err error, code string) bool {
	response, ok := errors.AsType[minio.ErrorResponse](err)
	return ok && response.Code == code
}

func ignoring(code string, err error) error {
	if hasCode(err, code) {
		return nil
	}
	return err
}
