package guestwire

import (
	"strconv"
	"strings"
)

// Root's home is the workspace too, because without root on the host, commands
// run as a uid 0 that has no capabilities.
const (
	ownUsers  = "root:x:0:0:root:/workspace:/bin/sh\nsandbox:x:1000:1000:sandbox:/workspace:/bin/sh\n"
	ownGroups = "root:x:0:\nsandbox:x:1000:\n"
)

// EtcFile is a file that every sandbox has, whatever its image had there.
type EtcFile struct {
	// Path is relative to the root.
	Path, Text string
}

// EtcFiles returns them, given the image's own account files. The node writes them
// into an image that it unpacks. In a pod, the guest mounts them.
func EtcFiles(users, groups string) []EtcFile {
	return []EtcFile{
		{"etc/passwd", mergeAccounts(ownUsers, users)},
		{"etc/group", mergeAccounts(ownGroups, groups)},
		{"etc/hosts", "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.0.1\tsandbox\n"},
		{"etc/hostname", "sandbox\n"},
		{"etc/resolv.conf", ""},
	}
}

// mergeAccounts returns our lines of a passwd or group file, and then the
// image's, apart from those that claim one of our names or ids.
func mergeAccounts(ours, theirs string) string {
	var merged strings.Builder
	merged.WriteString(ours)
	for line := range strings.SplitSeq(theirs, "\n") {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) < 3 || fields[0] == "root" || fields[0] == "sandbox" {
			continue
		}
		if id, err := strconv.ParseUint(fields[2], 10, 32); err == nil && id != 0 && id != 1000 {
			merged.WriteString(line + "\n")
		}
	}
	return merged.String()
}
