package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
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
		// So that a file means the same wherever it is used from.
		for _, relative := range []*string{&s.DataDir, &s.Environment.PassFile} {
			if *relative != "" && !filepath.IsAbs(*relative) {
				*relative = filepath.Join(filepath.Dir(path), *relative)
			}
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
		return nil, fmt.Errorf("can't read the settings file %q: %w", path, pathErr.Err)
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the settings file %q is over %s; check that it is the right file", path, sandbox.Bytes(maxFileBytes))
	}
	return text, err
}

func (s *Settings) parse(path string, text []byte) error {
	documents := yaml.NewDecoder(bytes.NewReader(text))
	d := decoder{file: path, origins: s.origins}
	for seen := false; ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is not valid YAML: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if seen {
			return d.errorf(document.Content[0], "a second document begins; put all the settings in one")
		}
		seen = true
		if err := d.decode(document.Content[0], reflect.ValueOf(s).Elem(), ""); err != nil {
			return err
		}
	}
}

// fitDefaults lowers each limit that nobody set, so that setting another limit
// or a ceiling never makes a default wrong.
func (s *Settings) fitDefaults() {
	limits, ceilings := reflect.ValueOf(&s.Limits).Elem(), reflect.ValueOf(s.Ceilings)
	for i := range limits.NumField() {
		if s.origins["limits."+settingName(limits.Type().Field(i))] == "" {
			limits.Field(i).SetInt(min(limits.Field(i).Int(), ceilings.Field(i).Int()))
		}
	}
	if s.origins["limits.temporary_bytes"] == "" {
		s.Limits.TemporaryBytes = min(s.Limits.TemporaryBytes, s.Limits.MemoryBytes/2)
	}
}

// origins says where each setting that has been set came from.
type origins map[string]string

// Blame prefixes an error with the line or the flag that gave the setting, such
// as "environment.pass[2]", or else with the nearest one that encloses it.
func (s *Settings) Blame(setting string, err error) error {
	for err != nil && setting != "" {
		if origin := s.origins[setting]; origin != "" {
			return fmt.Errorf("%s: %w", origin, err)
		}
		setting = setting[:max(0, strings.LastIndexAny(setting, ".["))]
	}
	return err
}
