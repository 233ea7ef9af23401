package yamlfile

import (
	"bytes"
	"fmt"
	"regexp"
	"sort"
	"strings"
)

var libraryPrefix = regexp.MustCompile(`^(yaml: )?(line \d+: )?`)

// syntaxError gives the library's message the form of our own.
func syntaxError(name string, text []byte, err error) error {
	cause, fix := libraryPrefix.ReplaceAllString(err.Error(), ""), "write `name: value` lines in UTF-8, indented with spaces"
	line := failingLine(text, err)
	switch before, _, hasNoBreakSpace := bytes.Cut(text, []byte(":\u00a0")); {
	// YAML takes a bare *.example.com for an alias.
	case strings.Contains(cause, "anchor") || strings.Contains(cause, "alphabetic or numeric"):
		fix = "put a value that begins with * in quotes"
	// Text from a web page has these, and they look right.
	case hasNoBreakSpace:
		fix = fmt.Sprintf("type a plain space over the no-break space after the colon on line %d", 1+bytes.Count(before, []byte("\n")))
	}
	return &Error{
		Origin: fmt.Sprintf("%s:%d", name, line),
		Err:    fmt.Errorf("this is not valid YAML (%.200s); %s", cause, fix),
	}
}

// failingLine finds the line up to which the text must be read to fail as the
// whole does. The library names no line for some errors, and for others the
// line above the enclosing block.
func failingLine(text []byte, whole error) int {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, err := parse(text[:ends[i]])
		return err != nil && err.Error() == whole.Error()
	})
}
