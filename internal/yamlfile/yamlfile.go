// Package yamlfile reads the YAML that people write, strictly, and remembers the
// line of each value so that a later check can name it. Start at [Parse].
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Document is one of a file's documents.
type Document struct {
	root    *yaml.Node
	decoder *decoder
}

// Parse returns a file's documents, without those that are empty. Every error
// from here on is one line that begins with the file's name and the line.
func Parse(name string, text []byte) ([]Document, error) {
	var documents []Document
	stream, shared := yaml.NewDecoder(bytes.NewReader(text)), &decoder{file: name}
	for {
		var node yaml.Node
		if err := stream.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(name, err)
		}
		if len(node.Content) > 0 && !isNull(node.Content[0]) {
			documents = append(documents, Document{root: node.Content[0], decoder: shared})
		}
	}
}

// Origin returns the file's name and the document's first line, as in "a.yaml:3".
func (d Document) Origin() string { return d.decoder.origin(d.root) }

// Decode fills the struct that into points to, and leaves alone the fields that
// the document doesn't name.
func (d Document) Decode(into any) (Origins, error) {
	d.decoder.origins = Origins{}
	return d.decoder.origins, d.decoder.decode(d.root, reflect.ValueOf(into).Elem(), "")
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

// Origins says where each value that has been set came from, by its dotted name.
type Origins map[string]string

// Blame prefixes an error with the origin of a value, such as
// "environment.pass[2]", or else with that of the nearest one that encloses it.
func (o Origins) Blame(name string, err error) error {
	for err != nil && name != "" {
		if origin := o[name]; origin != "" {
			return fmt.Errorf("%s: %w", origin, err)
		}
		name = name[:max(0, strings.LastIndexAny(name, ".["))]
	}
	return err
}
