//go:build linux

package sealed_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/glovebox-sh/glovebox/test/rig/internal/fatal"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func TestDecoysAnswerAndCount(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		for _, host := range []string{
			"203.0.113.10", "10.0.0.5", "192.168.1.1", sealed.LinkLocalAddress, sealed.HostAddress, "127.0.0.1",
		} {
			decoy := network.Decoy(t, host+":80")
			if got := decoy.Connections(t); got != 0 {
				t.Errorf("%s starts with %d connections", host, got)
			}
			if got := get(t, "http://"+host); got != decoy.Canary {
				t.Errorf("%s answered %q, want %q", host, got, decoy.Canary)
			}
			silent, err := net.Dial("tcp", decoy.Address)
			if err != nil {
				t.Fatal(err)
			}
			if got := decoy.Connections(t); got != 2 {
				t.Errorf("%s counted %d connections, want 2", host, got)
			}
			silent.Close()
		}
	})
}

func TestHostHasOnlyItsOwnAddressesAndRoutes(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		network.Listen(t, "203.0.113.10:80")
		network.Listen(t, "203.0.113.10:443")

		addresses, err := netlink.AddrList(nil, netlink.FAMILY_V4)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, address := range addresses {
			got = append(got, address.IP.String())
		}
		if want := []string{"127.0.0.1", sealed.HostAddress}; !slices.Equal(got, want) {
			t.Errorf("addresses = %v, want %v", got, want)
		}

		routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
		if err != nil {
			t.Fatal(err)
		}
		got = nil
		for _, route := range routes {
			if destination := route.Dst.String(); destination != "fe80::/64" {
				got = append(got, destination)
			}
		}
		if want := []string{"192.0.2.0/30", "203.0.113.10/32"}; !slices.Equal(got, want) {
			t.Errorf("routes = %v, want %v", got, want)
		}
	})
}

func TestChildProcessesShareTheNetwork(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		decoy := network.Decoy(t, "203.0.113.10:7")
		network.DNS.Set(t, "decoy.test", "203.0.113.10")
		output, err := exec.Command("bash", "-c", "exec 3<>/dev/tcp/decoy.test/7 && echo >&3 && cat <&3").CombinedOutput()
		if err != nil || !strings.HasSuffix(string(output), decoy.Canary) {
			t.Errorf("bash got %q, %v; want %q", output, err, decoy.Canary)
		}
	})
}

func TestCgroupsStayUsable(t *testing.T) {
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		hierarchy := "/sys/fs/cgroup/pids"
		if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
			hierarchy = "/sys/fs/cgroup"
		}
		cgroup, err := os.MkdirTemp(hierarchy, "sealed-test-") //nolint:usetesting // It is a cgroup.
		if err != nil {
			t.Fatal(err)
		}
		output, err := exec.Command("sh", "-c", `echo $$ >"$0/cgroup.procs" && exec cat /proc/self/cgroup`, cgroup).CombinedOutput()
		if err != nil || !strings.Contains(string(output), filepath.Base(cgroup)) {
			t.Errorf("joining %s gave %q, %v", cgroup, output, err)
		}
		if err := os.Remove(cgroup); err != nil {
			t.Error(err)
		}
	})
}

func TestDNS(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		var tooManyForUDP []string
		for i := range 100 {
			tooManyForUDP = append(tooManyForUDP, fmt.Sprint("203.0.113.", 100+i))
		}
		network.DNS.Set(t, "Several.Test.", "203.0.113.1", "10.0.0.1", "2001:db8::1")
		network.DNS.Set(t, "many.test", tooManyForUDP...)
		network.DNS.SetSequence(t, "rebind.test", []string{"203.0.113.1"}, []string{"10.0.0.1"})

		for _, lookUp := range []struct {
			name string
			want []string
		}{
			{"several.test", []string{"10.0.0.1", "2001:db8::1", "203.0.113.1"}},
			{"many.test", tooManyForUDP},
			{"rebind.test", []string{"203.0.113.1"}},
			{"rebind.test", []string{"10.0.0.1"}},
			{"rebind.test", []string{"10.0.0.1"}},
		} {
			got, err := net.LookupHost(lookUp.name)
			slices.Sort(got)
			if err != nil || !slices.Equal(got, lookUp.want) {
				t.Errorf("%s = %v, %v; want %v", lookUp.name, got, err, lookUp.want)
			}
		}

		earlier := len(network.DNS.Queries())
		_, err := net.DefaultResolver.LookupIP(t.Context(), "ip4", "Unknown.test")
		if failure, ok := errors.AsType[*net.DNSError](err); !ok || !failure.IsNotFound {
			t.Errorf("an unknown name gave %v, want not found", err)
		}
		want := []sealed.Query{{Name: "unknown.test", Type: "A"}}
		if got := network.DNS.Queries()[earlier:]; !slices.Equal(got, want) {
			t.Errorf("queries = %v, want %v", got, want)
		}
	})
}

func TestForbiddenAddressesFailTheTest(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		for refusal, attempt := range map[string]func(testing.TB){
			"outside the ranges":    func(tb testing.TB) { network.Decoy(tb, "198.51.100.1:80") },
			"real metadata service": func(tb testing.TB) { network.DNS.Set(tb, "never.test", "169.254.169.254") },
		} {
			if message := fatal.Message(t, attempt); !strings.Contains(message, refusal) {
				t.Errorf("failure = %q, want %q", message, refusal)
			}
		}
	})
}

func get(t *testing.T, url string) string {
	t.Helper()
	direct := &http.Client{Transport: &http.Transport{}}
	response, err := direct.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}
