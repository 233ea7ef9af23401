package e2b

import (
	"encoding/json/jsontext"
	"net/netip"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
)

// createOptions is the body of a request for a sandbox.
type createOptions struct {
	TemplateID          string            `json:"templateID"`
	Timeout             *int64            `json:"timeout"`
	Metadata            map[string]string `json:"metadata"`
	EnvVars             map[string]string `json:"envVars"`
	AllowInternetAccess *bool             `json:"allow_internet_access"`
	Network             networkOptions    `json:"network"`
	// Secure can't be turned off. E2B ignores it too.
	Secure bool `json:"secure"`

	AutoPause bool `json:"autoPause"`
	// AutoPauseMemory means nothing without AutoPause.
	AutoPauseMemory bool `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	MCP          jsontext.Value   `json:"mcp"`
	IAM          jsontext.Value   `json:"iam"`
	VolumeMounts []jsontext.Value `json:"volumeMounts"`
}

type networkOptions struct {
	AllowOut []string `json:"allowOut"`
	DenyOut  []string `json:"denyOut"`

	AllowPublicTraffic bool                      `json:"allowPublicTraffic"`
	MaskRequestHost    string                    `json:"maskRequestHost"`
	HTTPSPorts         []int64                   `json:"httpsPorts"`
	DNSServers         []string                  `json:"dnsServers"`
	EgressProxy        jsontext.Value            `json:"egressProxy"`
	Rules              map[string]jsontext.Value `json:"rules"`
}

// allTraffic is how the SDKs say "every address".
const allTraffic = "0.0.0.0/0"

func given(value jsontext.Value) bool { return len(value) > 0 && value.Kind() != 'n' }

// terms translates the options. deliberate says that the SDK sends only those that its caller set.
func (o createOptions) terms(deliberate bool) (terms sandboxes.Terms, _ error) {
	const noPorts = "nothing outside can reach a sandbox's ports, so leave it out"
	for _, option := range []struct {
		asked            bool
		feature, instead string
	}{
		{o.AutoPause || o.AutoResume.Enabled, "pausing a sandbox at its timeout", "leave lifecycle out, and give a longer timeout"},
		{given(o.MCP), "E2B's MCP gateway", "leave mcp out, and run the server as a command"},
		{given(o.IAM), "workload identity", "no credential enters a sandbox, so leave iam out"},
		{len(o.VolumeMounts) > 0, "volumes", "leave volumeMounts out, and upload the files"},
		{o.Network.AllowPublicTraffic, "network.allowPublicTraffic", noPorts},
		{o.Network.MaskRequestHost != "", "network.maskRequestHost", noPorts},
		{len(o.Network.HTTPSPorts) > 0, "network.httpsPorts", noPorts},
		{len(o.Network.DNSServers) > 0, "network.dnsServers", "the egress proxy resolves names, so leave it out"},
		{given(o.Network.EgressProxy), "network.egressProxy", "only the operator can name a parent proxy"},
		{len(o.Network.Rules) > 0, "network.rules", "the egress proxy changes no request, so leave it out"},
	} {
		if option.asked {
			return terms, unsupported(option.feature, option.instead)
		}
	}
	terms = sandboxes.Terms{Timeout: defaultTimeout, Environment: o.EnvVars}
	if o.Timeout != nil {
		if terms.Timeout = seconds(*o.Timeout); terms.Timeout <= 0 {
			return terms, fault.Field("timeout", "is %d; give the sandbox at least a second", *o.Timeout)
		}
	}
	return terms, o.narrow(&terms, deliberate)
}

// narrow translates the options about the network. As on E2B, what is allowed wins over what is denied.
func (o createOptions) narrow(terms *sandboxes.Terms, deliberate bool) error {
	allow, deny := o.Network.AllowOut, o.Network.DenyOut
	if slices.Contains(allow, allTraffic) {
		return unsupported("allowing all traffic", "a sandbox reaches only the hosts of its policy, so name some of those in allowOut, or leave it out")
	}
	if len(allow) > 0 || o.deniesAll() {
		terms.Hosts = append([]string{}, allow...)
	} else {
		terms.NeedsNetwork = deliberate && o.AllowInternetAccess != nil
	}
	for _, entry := range deny {
		if !o.deniesAll() && !alwaysDenied(entry) {
			return unsupported("denying "+quoted(entry)+" alone", "name the hosts to keep in allowOut, and deny all traffic")
		}
	}
	return nil
}

func (o createOptions) deniesAll() bool {
	return slices.Contains(o.Network.DenyOut, allTraffic) || o.AllowInternetAccess != nil && !*o.AllowInternetAccess
}

// alwaysDenied reports whether an address or a range is private, loopback or link-local, and so beyond every sandbox.
func alwaysDenied(entry string) bool {
	prefix, err := netip.ParsePrefix(entry)
	if address, notAddress := netip.ParseAddr(entry); notAddress == nil {
		prefix, err = address.Prefix(address.BitLen())
	}
	if err != nil {
		return false
	}
	return slices.ContainsFunc([]string{"10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "::1/128", "fc00::/7", "fe80::/10"},
		func(text string) bool {
			denied := netip.MustParsePrefix(text)
			return denied.Bits() <= prefix.Bits() && denied.Contains(prefix.Addr())
		})
}
