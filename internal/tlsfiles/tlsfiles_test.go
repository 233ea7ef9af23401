package tlsfiles

import (
	"bytes"
	"crypto/x509"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/certs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARenewalIsServedOnceItIsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority := certs.NewAuthority(t, t.TempDir())
		files, renewal := authority.Issue(t), authority.Issue(t)
		old, renewed := files.Server(t).Certificates[0].Leaf, renewal.Server(t).Certificates[0].Leaf
		config, err := Server(files.CertificateFile, files.KeyFile)
		must(t, err)
		wantAfter := func(wait time.Duration, want *x509.Certificate, when string) {
			time.Sleep(wait)
			if got, err := config.GetCertificate(nil); err != nil || !got.Leaf.Equal(want) {
				t.Errorf("%s, the wrong certificate is served (%v)", when, err)
			}
		}
		must(t, os.Rename(renewal.CertificateFile, files.CertificateFile))
		wantAfter(reloadInterval, old, "between the two writes")
		must(t, os.Rename(renewal.KeyFile, files.KeyFile))
		wantAfter(0, old, "just after a reading")
		wantAfter(reloadInterval, renewed, "after the renewal")
	})
}

func TestAClientTrustsOnlyItsFile(t *testing.T) {
	authority := certs.NewAuthority(t, t.TempDir())
	if config, err := Client(authority.File); err != nil || !config.RootCAs.Equal(authority.Client().RootCAs) {
		t.Errorf("the file's authority is not the only one (%v)", err)
	}
	if config, err := Client(""); err != nil || config.RootCAs != nil || config.InsecureSkipVerify {
		t.Errorf("without a file, the system's authorities are not used (%v)", err)
	}
}

func TestFilesFromWindows(t *testing.T) {
	authority := certs.NewAuthority(t, t.TempDir())
	pair := authority.Issue(t)
	for _, path := range []string{authority.File, pair.CertificateFile, pair.KeyFile} {
		text, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, append([]byte("\uFEFF"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...), 0o600))
	}
	_, err := Server(pair.CertificateFile, pair.KeyFile)
	must(t, err)
	_, err = Client(authority.File)
	must(t, err)
}

func TestWrongFilesAreExplained(t *testing.T) {
	authority := certs.NewAuthority(t, t.TempDir())
	pair, other := authority.Issue(t), authority.Issue(t)
	must(t, os.Truncate(other.CertificateFile, maxFileBytes+1))
	failure := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"does not match":               failure(Server(pair.CertificateFile, other.KeyFile)),
		"no such file":                 failure(Server(pair.CertificateFile, pair.KeyFile+"x")),
		"holds no certificate":         failure(Client(pair.KeyFile)),
		"is over 4 MiB":                failure(Client(other.CertificateFile)),
		"read the certificate authori": failure(Client(authority.File + "x")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
