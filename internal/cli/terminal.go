package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// say prints one line of Glovebox's own.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "glovebox:", oneLine(fmt.Sprintf(format, args...)))
}

// oneLine keeps a message, whatever it quotes, from moving the cursor.
func oneLine(message string) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return utf8.RuneError
	}, strings.ReplaceAll(message, "\n", "; "))
}

// printable quotes a name that a terminal would not show as it is.
func printable(name string) string {
	if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func printJSON(value any) error {
	if !isTerminal(os.Stdout) {
		return encodeJSON(os.Stdout, value, "")
	}
	var text strings.Builder
	if err := encodeJSON(&text, value, "  "); err != nil {
		return err
	}
	_, err := os.Stdout.WriteString(escapeInvisible(text.String()))
	return err
}

func encodeJSON(to io.Writer, value any, indent string) error {
	encoder := json.NewEncoder(to)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
}

// escapeInvisible escapes what JSON allows in a string but a terminal acts on,
// such as the C1 controls and the marks that reverse text.
func escapeInvisible(encoded string) string {
	var escaped []byte
	for _, r := range encoded {
		if r == '\n' || strconv.IsPrint(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return string(escaped)
}
