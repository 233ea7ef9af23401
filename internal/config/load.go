package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/yamlfile"
)

const maxFileBytes = 256 << 10

// An Override is a setting that was given outside the file, and wins over it.
type Override struct {
	// Setting is its dotted name, as in "limits.memory_bytes".
	Setting string
	// Origin says where it came from, as in "--memory", for errors to name.
	Origin string
	Apply  func(*Settings)
}

// Load reads a settings file over the defaults, applies the overrides, and
// checks the outcome. An empty path means no file. An error is one line that
// begins with the line or the flag at fault.
func Load(path string, overrides ...Override) (*Settings, error) {
	s := Default()
	if path != "" {
		text, err := readFile(path)
		if err != nil {
			return nil, err
		}
		if err := s.parse(path, text); err != nil {
			return nil, err
		}
		if err := s.anchorPaths(filepath.Dir(path)); err != nil {
			return nil, err
		}
	}
	for _, override := range overrides {
		override.Apply(s)
		s.origins[override.Setting] = override.Origin
	}
	s.fitDefaults()
	if err := s.validate(); err != nil {
		return nil, err
	}
	return s, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("can't read the settings file %q: %w; check the path", path, pathErr.Err)
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the settings file %q is over %s; check that it is the right file", path, sandbox.Bytes(maxFileBytes))
	}
	return text, err
}

func (s *Settings) parse(path string, text []byte) error {
	documents, err := yamlfile.Parse(path, text)
	if err != nil || len(documents) == 0 {
		return err
	}
	if s.origins, err = documents[0].Decode(s); err == nil && len(documents) > 1 {
		return fmt.Errorf("%s: a second document begins; put all the settings in one", documents[1].Origin())
	}
	return err
}

// anchorPaths makes the file's paths mean the same wherever it is used from.
func (s *Settings) anchorPaths(directory string) error {
	anchor := func(setting, scheme string, value *string) error {
		path, ok := strings.CutPrefix(*value, scheme)
		switch {
		case !ok || path == "" || filepath.IsAbs(path):
		case path[0] == '~':
			return s.Blame(setting, fmt.Errorf("%s begins with ~, which only a shell expands; write the whole path", setting))
		default:
			*value = scheme + filepath.Join(directory, path)
		}
		return nil
	}
	err := cmp.Or(
		anchor("data_dir", "", &s.DataDir),
		anchor("environment.pass_file", "", &s.Environment.PassFile),
		anchor("docker.socket", "", &s.Docker.Socket),
		anchor("node_listener.tls.certificate_file", "", &s.NodeListener.TLS.CertificateFile),
		anchor("node_listener.tls.key_file", "", &s.NodeListener.TLS.KeyFile),
		anchor("artifacts.directory", "", &s.Artifacts.Directory),
		anchor("artifacts.s3.ca_file", "", &s.Artifacts.S3.CAFile),
		anchor("tls.certificate_file", "", &s.TLS.CertificateFile),
		anchor("tls.key_file", "", &s.TLS.KeyFile),
		anchor("oidc.ca_file", "", &s.OIDC.CAFile),
		anchor("node.tls.certificate_file", "", &s.Node.TLS.CertificateFile),
		anchor("node.tls.key_file", "", &s.Node.TLS.KeyFile),
		anchor("node.credential_file", "", &s.Node.CredentialFile),
		anchor("node.control_ca_file", "", &s.Node.ControlCAFile),
	)
	for i := range s.Nodes {
		err = cmp.Or(err,
			anchor(fmt.Sprintf("nodes[%d].credential_file", i), "", &s.Nodes[i].CredentialFile),
			anchor(fmt.Sprintf("nodes[%d].ca_file", i), "", &s.Nodes[i].CAFile))
	}
	for setting, reference := range s.SecretReferences() {
		err = cmp.Or(err, anchor(setting, "file:", reference))
	}
	return err
}

// fitDefaults lowers each limit that nobody set, so that setting another limit
// or a ceiling never makes a default wrong.
func (s *Settings) fitDefaults() {
	limits, ceilings := reflect.ValueOf(&s.Limits).Elem(), reflect.ValueOf(s.Ceilings)
	for i := range limits.NumField() {
		if s.origins["limits."+yamlfile.FieldName(limits.Type().Field(i))] == "" {
			limits.Field(i).SetInt(min(limits.Field(i).Int(), ceilings.Field(i).Int()))
		}
	}
	if s.origins["limits.temporary_bytes"] == "" {
		s.Limits.TemporaryBytes = min(s.Limits.TemporaryBytes, s.Limits.MemoryBytes/2)
	}
}

// Blame prefixes an error with the line or the flag that gave a setting.
func (s *Settings) Blame(setting string, err error) error { return s.origins.Blame(setting, err) }
