//go:build linux

package sealed

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// nativeLinks are in every new network namespace, and down: loopback, and the
// placeholder of each tunnel driver that the kernel has loaded.
var nativeLinks = []string{
	"lo", "erspan0", "gre0", "gretap0", "ip6_vti0", "ip6gre0", "ip6tnl0", "ip_vti0", "sit0", "tunl0",
}

// verifySealed asks the kernel whether this process has namespaces of its own
// and an untouched network. It changes nothing.
func verifySealed() error {
	if inRigPod() {
		return verifyOwnNamespaces("mnt", "pid", "uts")
	}
	if err := verifyOwnNamespaces("net", "mnt", "pid", "uts"); err != nil {
		return err
	}
	return verifyEmptyNetwork()
}

// verifyOwnNamespaces relies on /proc still being the launcher's, where the
// processes outside this PID namespace can be seen.
func verifyOwnNamespaces(kinds ...string) error {
	shell, err := parentOf("self")
	if err != nil {
		return err
	}
	launcher, err := parentOf(shell)
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		ours, err := os.Readlink("/proc/self/ns/" + kind)
		if err != nil {
			return err
		}
		theirs, err := os.Readlink("/proc/" + launcher + "/ns/" + kind)
		if err != nil {
			return err
		}
		if ours == theirs {
			return fmt.Errorf("the %s namespace is shared with process %s", kind, launcher)
		}
	}
	return nil
}

// inRigPod reports whether a pod in a box has this network. A box has no link to
// the machine's, and nothing in one can make any.
func inRigPod() bool {
	ours, err := os.Readlink("/proc/self/ns/net")
	processes, _ := filepath.Glob("/proc/[0-9]*")
	return err == nil && slices.ContainsFunc(processes, func(process string) bool {
		// A process that has ended has neither.
		if theirs, _ := os.Readlink(process + "/ns/net"); theirs != ours {
			return false
		}
		cgroups, _ := os.ReadFile(process + "/cgroup")
		return podInBox.Match(cgroups)
	})
}

var podInBox = regexp.MustCompile(`/glovebox-box-\w+/kubepods/`)

func parentOf(process string) (string, error) {
	status, err := os.ReadFile("/proc/" + process + "/status")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(status)) {
		if parent, ok := strings.CutPrefix(line, "PPid:"); ok {
			return strings.TrimSpace(parent), nil
		}
	}
	return "", fmt.Errorf("process %s has no parent", process)
}

func verifyEmptyNetwork() error {
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 || !slices.Contains(nativeLinks, link.Name) {
			return fmt.Errorf("the network is not new: it has the interface %s (%v)", link.Name, link.Flags)
		}
	}
	everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, everyTable, netlink.RT_FILTER_TABLE)
	if err != nil {
		return fmt.Errorf("list routes: %w", err)
	}
	if len(routes) > 0 {
		return fmt.Errorf("the network is not new: it has the route %v", routes[0])
	}
	return nil
}
