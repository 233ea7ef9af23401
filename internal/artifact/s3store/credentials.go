package s3store

import (
	"net/http"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Credentials sign a store's requests. They come from [Keys] or [Ambient].
type Credentials struct{ source *credentials.Credentials }

// Keys returns credentials that are read anew for each request, so that rotating
// them needs no restart.
func Keys(read func() (accessKeyID, secretAccessKey string, err error)) Credentials {
	return Credentials{credentials.New(keys(read))}
}

// Ambient returns the credentials that AWS gives this process: those of its web
// identity, its container or else its instance.
func Ambient() Credentials {
	// The library asks with no deadline, and every request waits for the answer.
	client := &http.Client{Timeout: 5 * time.Second}
	return Credentials{credentials.New(&credentials.IAM{Client: client})}
}

// keys is a [credentials.Provider].
type keys func() (accessKeyID, secretAccessKey string, err error)

func (read keys) Retrieve() (credentials.Value, error) {
	id, secret, err := read()
	return credentials.Value{AccessKeyID: id, SecretAccessKey: secret, SignerType: credentials.SignatureV4}, err
}

func (read keys) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return read.Retrieve()
}

func (keys) IsExpired() bool { return true }
