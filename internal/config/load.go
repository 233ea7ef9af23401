package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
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
	documents := yaml.NewDecoder(bytes.NewReader(text))
	d := decoder{file: path, origins: s.origins}
	for seen := false; ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(path, err)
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

var yamlErrorPattern = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// syntaxError gives the library's message the form of our own. Not all have a line.
func syntaxError(path string, err error) error {
	parts := yamlErrorPattern.FindStringSubmatch(err.Error())
	if line := parts[1]; line != "" {
		path += ":" + line
	}
	// YAML takes a bare *.example.com for an alias.
	if strings.Contains(parts[2], "anchor") || strings.Contains(parts[2], "alphabetic or numeric") {
		return fmt.Errorf("%s: this is not valid YAML (%.200s); put a value that begins with * in quotes", path, parts[2])
	}
	return fmt.Errorf("%s: this is not valid YAML (%.200s); write `name: value` lines in UTF-8, indented with spaces", path, parts[2])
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
	err := cmp.Or(anchor("data_dir", "", &s.DataDir), anchor("environment.pass_file", "", &s.Environment.PassFile))
	for i := range s.Registries {
		err = cmp.Or(err, anchor(fmt.Sprintf("registries[%d].password", i), "file:", &s.Registries[i].Password))
	}
	return err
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
