//go:build linux

package client_test

import (
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestACommandOutlastsTheServer(t *testing.T) {
	installation := product.Install(t)
	server := installation.NewServer(t)
	server.Settings = "image: host\nshutdown_grace: 0s\n" + product.NodesYAML(installation.StartService(t, product.ServiceOptions{ControlURL: server.URL}))
	server.Start(t)
	box := must(client.New(server.URL))(t).Conversation("chat")
	for name, end := range map[string]func(){"SIGTERM": func() { succeed(t, server.Stop()) }, "SIGKILL": server.Kill} {
		var output strings.Builder
		must(box.Run(t.Context(), client.Command{
			Shell: "echo x >> n; echo a; until rm go 2>/dev/null; do sleep 0.05; done; echo b",
			Stdout: iofunc.Writer(func(data []byte) (int, error) {
				if output.Len() == 0 {
					end()
					server.Start(t)
					must(box.WriteFile(t.Context(), "go", strings.NewReader(""), 0o644))(t)
				}
				return output.Write(data)
			}),
		}))(t)
		equal(t, "the output across "+name, output.String(), "a\nb\n")
	}
	equal(t, "n", string(must(box.ReadFile(t.Context(), "n"))(t)), "x\nx\n")
	succeed(t, box.Destroy(t.Context()))
}
