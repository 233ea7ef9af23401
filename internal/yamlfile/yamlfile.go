// Package yamlfile reads the YAML that people write, strictly, and remembers the
// line of each value so that a later check can name it. Start at [Parse].
package yamlfile

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Document is one of a file's documents.
type Document struct {
	root    *yaml.Node
	decoder *decoder
}

// Parse returns a file's documents, without those that are empty. Every error
// from here on is an [Error]. The caller limits the size of the text.
func Parse(name string, text []byte) ([]Document, error) {
	roots, err := parse(text)
	if err != nil {
		return nil, syntaxError(name, text, err)
	}
	var documents []Document
	shared := &decoder{file: name, subject: "the file"}
	if len(roots) > 1 {
		shared.subject = "this document"
	}
	for _, root := range roots {
		documents = append(documents, Document{root: root, decoder: shared})
	}
	return documents, nil
}

func parse(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		if err := stream.Decode(&node); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if len(node.Content) > 0 && !isNull(node.Content[0]) {
			roots = append(roots, node.Content[0])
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

// Choice reads the one value that says what the document is, such as its kind.
// It must be among the choices.
func (d Document) Choice(name string, choices ...string) (string, error) {
	for i := 0; d.root.Kind == yaml.MappingNode && i < len(d.root.Content); i += 2 {
		if key, value := d.root.Content[i], d.root.Content[i+1]; key.Value == name {
			if value.Kind == yaml.AliasNode {
				value = value.Alias
			}
			if !slices.Contains(choices, value.Value) {
				return "", d.decoder.errorf(key, "%s is %.40q; choose from %s", name, value.Value, strings.Join(choices, ", "))
			}
			return value.Value, nil
		}
	}
	return "", d.decoder.errorf(d.root, "this document has no %s; begin it with a line like `%[1]s: %s`", name, choices[0])
}

// Error is a mistake at a place. Its text is one line, which begins with the place.
type Error struct {
	// Origin is a file's name and a line, as in "a.yaml:3", or whatever else [Origins] holds.
	Origin string
	Err    error
}

func (e *Error) Error() string { return e.Origin + ": " + e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// Line returns the origin's line, or zero if it has none.
func (e *Error) Line() int {
	line, _ := strconv.Atoi(e.Origin[strings.LastIndex(e.Origin, ":")+1:])
	return line
}

// Origins says where each value that has been set came from, by its dotted name.
type Origins map[string]string

// Blame prefixes an error with the origin of a value, such as
// "environment.pass[2]", or else with that of the nearest one that encloses it.
func (o Origins) Blame(name string, err error) error {
	for err != nil && name != "" {
		if origin := o[name]; origin != "" {
			return &Error{Origin: origin, Err: err}
		}
		name = name[:max(0, strings.LastIndexAny(name, ".["))]
	}
	return err
}
