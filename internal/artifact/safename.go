package artifact

import (
	"path"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A safe name leaves room for a suffix within the 255 bytes of a file system's.
const (
	maxSafeNameBytes  = 200
	maxExtensionBytes = 20
)

var windowsDevice = regexp.MustCompile(`(?i)^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|$)`)

// SafeName returns a filename as it may go into a header or a folder, on any
// system: one short and printable part of a path, which is not hidden, and can't
// be taken for a flag or a device. An ordinary name comes back as it is.
func SafeName(filename string) string {
	name := strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) || r == utf8.RuneError || strings.ContainsRune(`<>:"|?*`, r) {
			return '_'
		}
		return r
	}, filename[strings.LastIndexAny(filename, `/\`)+1:])
	// Windows drops these from a name's end.
	const dropped = ". "
	name = strings.TrimLeft(strings.TrimRight(name, dropped), " ")
	if name == "" {
		return "artifact"
	}
	if len(name) >= maxSafeNameBytes {
		extension := path.Ext(name)
		if len(extension) > maxExtensionBytes {
			extension = ""
		}
		// One byte is kept for the prefix below.
		name = strings.TrimRight(strings.ToValidUTF8(name[:maxSafeNameBytes-1-len(extension)], "")+extension, dropped)
	}
	if name == "" || strings.ContainsAny(name[:1], ".-~") || windowsDevice.MatchString(name) {
		return "_" + name
	}
	return name
}
