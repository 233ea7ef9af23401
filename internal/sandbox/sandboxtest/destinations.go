package sandboxtest

import (
	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
)

func (t environmentTest) destinationsAreChecked() {
	listed := egress.Destination{Host: ListedHost, Ports: []int{443}}
	handle := t.provision(func(s *sandbox.Spec) {
		s.Egress = egress.Policy{Mode: egress.Allowlist, Destinations: []egress.Destination{listed}}
	})
	narrowed := func(network bool, destinations ...egress.Destination) sandbox.Command {
		command := t.shell("true", fake.Script{})
		command.Network, command.Destinations = network, destinations
		return command
	}
	for name, command := range map[string]sandbox.Command{
		"without the network": narrowed(false, listed),
		"another host":        narrowed(true, listed, egress.Destination{Host: "unlisted.example.com", Ports: []int{443}}),
		"another port":        narrowed(true, egress.Destination{Host: ListedHost, Ports: []int{443, 444}}),
		"a wider name":        narrowed(true, egress.Destination{Host: "*.example.com", Ports: []int{443}}),
		"no port":             narrowed(true, egress.Destination{Host: ListedHost}),
	} {
		_, err := t.fixture.Node.Execute(t.Context(), handle, command, nil)
		t.wantError(name, err, sandbox.ErrRejected)
	}
	t.wantExit(t.execute(handle, narrowed(true, listed)), 0, "")
}
