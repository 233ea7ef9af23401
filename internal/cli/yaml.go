package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// yamlOf reads JSON, and keeps the order of its fields.
func yamlOf(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(escapeForYAML(string(text))), &document); err != nil {
		return nil, err
	}
	restyle(document.Content[0])
	return document.Content[0], nil
}

// escapeForYAML escapes what a terminal acts on, or YAML refuses. It must be in double quotes.
func escapeForYAML(encoded string) string {
	var escaped strings.Builder
	for _, r := range encoded {
		if r == '\n' || strconv.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			fmt.Fprintf(&escaped, `\U%08x`, r)
		}
	}
	return escaped.String()
}

// restyle writes a node as a person would: in blocks, and with units to its sizes.
func restyle(node *yaml.Node) {
	// Only quotes can escape what a terminal would act on.
	if printable(node.Value) == node.Value {
		node.Style = 0
	}
	for i, child := range node.Content {
		restyle(child)
		if node.Kind != yaml.MappingNode || i%2 == 0 || child.Tag != "!!int" || !strings.HasSuffix(node.Content[i-1].Value, "_bytes") {
			continue
		}
		if size, err := strconv.ParseInt(child.Value, 10, 64); err == nil {
			child.SetString(sandbox.Bytes(size).String())
		}
	}
}

// documentOf returns a revision or a configuration as `apply` reads it, without
// the fields that the server fills in.
func documentOf(kind string, fields *yaml.Node) *yaml.Node {
	document := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: "kind"}, {Kind: yaml.ScalarNode, Value: kind}}}
	for field := range slices.Chunk(fields.Content, 2) {
		switch field[0].Value {
		case "revision":
			document.Content[1].LineComment = "revision " + oneLine(field[1].Value)
		case "digest", "etag", "built_in", "created_at", "updated_at":
		case "id":
			field[0].Value = "name"
			fallthrough
		default:
			document.Content = append(document.Content, field...)
		}
	}
	return document
}

func printYAML(node *yaml.Node) error {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(node), encoder.Close()); err != nil {
		return err
	}
	_, err := os.Stdout.WriteString(escapeForYAML(text.String()))
	return err
}
