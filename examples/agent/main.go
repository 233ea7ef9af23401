// Command agent is an agent loop on Glovebox, with a script in place of a model.
// Start `glovebox serve`, and then:
//
//	go run ./examples/agent
//
// To use a real model, implement [model] with its API: give it the tools'
// descriptions and schemas, and return the calls that it makes.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/signal"

	"github.com/glovebox-sh/glovebox/client"
)

const sales = "region,amount\nnorth,120\nsouth,80\nnorth,45\n"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "agent:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	glovebox, err := client.FromEnvironment()
	if err != nil {
		return err
	}
	a := &agent{glovebox: glovebox, runID: "example-" + rand.Text(), inputs: map[string]string{"sales.csv": sales}, log: os.Stdout}
	if err := a.run(ctx, analyst()); err != nil {
		return err
	}
	// The sandbox is gone by now. What the model exported is not.
	for artifact, err := range glovebox.Artifacts(ctx, client.ArtifactFilter{RunID: a.runID}) {
		if err != nil {
			return err
		}
		fmt.Printf("the user gets %q:\n", artifact.Filename)
		if _, err := glovebox.ReadArtifact(ctx, artifact.ID, os.Stdout); err != nil {
			return err
		}
	}
	return nil
}
