package yamlfile

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// maxValues bounds the work that aliases can multiply.
	maxValues = 100_000
	// maxDepth stops an alias that holds itself, in a type that does too.
	maxDepth = 32
)

// namePattern keeps a name fit to be part of a dotted one, and of a message.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// decoder fills a value from parsed YAML. The library's own would take 1.5 for
// 1 and 010 for 8, take an empty value for the default, and forget the lines.
type decoder struct {
	file string
	// subject is what a message calls a whole document.
	subject string
	origins Origins
	values  int
}

func (d *decoder) origin(node *yaml.Node) string { return fmt.Sprintf("%s:%d", d.file, node.Line) }

func (d *decoder) errorf(node *yaml.Node, format string, args ...any) error {
	return &Error{Origin: d.origin(node), Err: fmt.Errorf(format, args...)}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// FieldName returns the name that a struct's field has in a file, if any.
func FieldName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
	return strings.TrimPrefix(name, "-")
}

// Shorthand is implemented by a struct that may also be written as one value.
type Shorthand interface {
	SetShorthand(text string) error
}

func (d *decoder) decode(node *yaml.Node, into reflect.Value, setting string) error {
	if d.values++; d.values > maxValues {
		return d.errorf(node, "the file's aliases expand to over %d values; write them out", maxValues)
	}
	if strings.Count(setting, ".") >= maxDepth {
		return d.errorf(node, "%.40s… is nested over %d deep; flatten it", setting, maxDepth)
	}
	d.origins[setting] = d.origin(node)
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	_, isText := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr())
	_, hasShorthand := reflect.TypeAssert[Shorthand](into.Addr())
	switch kind := into.Kind(); {
	case kind == reflect.String || kind == reflect.Bool || into.CanInt() || isText, hasShorthand && node.Kind == yaml.ScalarNode:
		return d.decodeScalar(node, into, setting)
	case isNull(node):
		// A heading whose lines are all commented out.
		return nil
	case kind == reflect.Slice:
		return d.decodeList(node, into, setting)
	default:
		return d.decodeMapping(node, into, setting)
	}
}

func (d *decoder) decodeScalar(node *yaml.Node, into reflect.Value, setting string) error {
	text, isText := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr())
	short, hasShorthand := reflect.TypeAssert[Shorthand](into.Addr())
	switch {
	case node.Kind != yaml.ScalarNode:
		return d.errorf(node, "%s takes a single value", setting)
	case isNull(node) || node.Value == "":
		return d.errorf(node, "%s has no value; give it one, or remove the line", setting)
	case isText:
		if err := text.UnmarshalText([]byte(node.Value)); err != nil {
			return d.errorf(node, "%s: %v", setting, err)
		}
	case hasShorthand:
		if err := short.SetShorthand(node.Value); err != nil {
			return d.errorf(node, "%v", err)
		}
	case into.Kind() == reflect.String:
		into.SetString(node.Value)
	case into.Kind() == reflect.Bool:
		var value bool
		if node.Decode(&value) != nil {
			return d.errorf(node, "%s is %.40q; write true or false", setting, node.Value)
		}
		into.SetBool(value)
	case into.Type() == reflect.TypeFor[sandbox.Bytes]():
		size, err := sandbox.ParseBytes(node.Value)
		if err != nil {
			return d.errorf(node, "%s: %v", setting, err)
		}
		into.SetInt(int64(size))
	default:
		number, err := strconv.ParseInt(strings.ReplaceAll(node.Value, "_", ""), 10, 64)
		if err != nil {
			return d.errorf(node, "%s is %.40q; write a whole number, like 1000", setting, node.Value)
		}
		into.SetInt(number)
	}
	return nil
}

func (d *decoder) decodeList(node *yaml.Node, into reflect.Value, setting string) error {
	if node.Kind != yaml.SequenceNode {
		return d.errorf(node, "%s takes a list, like [a, b]", setting)
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if err := d.decode(item, into.Index(i), fmt.Sprintf("%s[%d]", setting, i)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeMapping(node *yaml.Node, into reflect.Value, setting string) error {
	subject := cmp.Or(setting, d.subject)
	if node.Kind != yaml.MappingNode {
		return d.errorf(node, "%s must hold lines of the form `name: value`", subject)
	}
	if into.Kind() == reflect.Map {
		into.Set(reflect.MakeMap(into.Type()))
	}
	firstLine := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if key.Kind != yaml.ScalarNode || !isName(key.Value, into.Kind() == reflect.Map) {
			return d.errorf(key, "%.80q is not a name that %s could hold; write it out, in letters, digits and _", key.Value, subject)
		}
		if line, repeated := firstLine[key.Value]; repeated {
			return d.errorf(key, "%.80q is set on line %d already; keep one of them", key.Value, line)
		}
		firstLine[key.Value] = key.Line
		child := strings.TrimPrefix(setting+"."+key.Value, ".")
		if into.Kind() == reflect.Map {
			element := reflect.New(into.Type().Elem()).Elem()
			if err := d.decode(value, element, child); err != nil {
				return err
			}
			into.SetMapIndex(reflect.ValueOf(key.Value), element)
			continue
		}
		field, names := fieldNamed(into, key.Value)
		if !field.IsValid() {
			return d.errorf(key, "%s has no setting %.80q; choose from %s", subject, key.Value, strings.Join(names, ", "))
		}
		if err := d.decode(value, field, child); err != nil {
			return err
		}
	}
	return nil
}

// fieldNamed returns a struct's field, or else the names that it has.
func fieldNamed(parent reflect.Value, wanted string) (reflect.Value, []string) {
	var names []string
	for field, value := range parent.Fields() {
		if name := FieldName(field); name == wanted && name != "" {
			return value, nil
		} else if name != "" {
			names = append(names, name)
		}
	}
	return reflect.Value{}, names
}

// isName also admits, as a map's key, what Kubernetes does as a label's.
func isName(text string, inMap bool) bool {
	if inMap {
		return len(text) <= 317 && namePattern.MatchString(strings.NewReplacer(".", "_", "/", "_").Replace(text))
	}
	return len(text) <= 80 && namePattern.MatchString(text)
}
