// Package tlsfiles turns the PEM files that an operator names into TLS configurations.
package tlsfiles

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

// reloadInterval is how soon a renewed certificate is served.
const reloadInterval = 10 * time.Second

const maxFileBytes = 4 << 20

// Server returns the configuration of a server. It reads the files again as
// connections come, so a renewal needs no restart; while they can't be read, as
// between the writes of the two, the last good pair serves.
func Server(certificateFile, keyFile string) (*tls.Config, error) {
	current, err := loadPair(certificateFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("can't load the certificate %q with the key %q (%w); give a PEM chain and its private key", certificateFile, keyFile, err)
	}
	var mu sync.Mutex
	loadedAt := time.Now()
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loadedAt) >= reloadInterval {
			loadedAt = time.Now()
			if renewed, err := loadPair(certificateFile, keyFile); err == nil {
				current = renewed
			}
		}
		certificate := current
		return &certificate, nil
	}}, nil
}

// Client returns the configuration of a client that trusts only the authorities
// in a file or, without one, those of the system.
func Client(caFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile == "" {
		return config, nil
	}
	text, err := readPEM(caFile)
	if err != nil {
		return nil, fmt.Errorf("can't read the certificate authority (%w); check the path", err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%q holds no certificate; give the authority's, in PEM", caFile)
	}
	return config, nil
}

func loadPair(certificateFile, keyFile string) (tls.Certificate, error) {
	chain, err := readPEM(certificateFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

// readPEM drops a byte order mark, which would hide the first block.
func readPEM(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%q is over %d MiB", path, maxFileBytes>>20)
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), err
}
