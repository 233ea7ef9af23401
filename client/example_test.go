package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/client"
)

// A conversation's sandbox starts on first use, and keeps its files between commands.
func Example() {
	ctx := context.Background()
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	box := c.Conversation("chat-1")
	if _, err := box.WriteFile(ctx, "in.txt", strings.NewReader("b\na\n"), 0o644); err != nil {
		log.Fatal(err)
	}
	result, err := box.Run(ctx, client.Command{Shell: "sort in.txt > out.txt"})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range result.FilesChanged {
		content, err := box.ReadFile(ctx, change.Path)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%q holds %q\n", change.Path, content)
	}
}

func ExampleNew() {
	_, err := client.New("localhost:7070")
	fmt.Println(err)
	// Output: the server's address is not an http or https URL; write it like http://127.0.0.1:7070
}

// Output is shown as it comes. When the context ends, the command is killed.
func ExampleSandbox_Run() {
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	result, err := c.Conversation("chat-1").Run(ctx, client.Command{Shell: "echo begun; sleep 20", Stdout: os.Stdout, Stderr: os.Stderr})
	if result != nil {
		fmt.Printf("exit code %d, killed by %q\n", result.ExitCode, result.KilledBy)
	}
	if err != nil {
		log.Print(err)
	}
}

// A worker's sandboxes end with its lease, even if the worker dies.
func ExampleClient_ClaimLease() {
	ctx := context.Background()
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	lease, err := c.ClaimLease(ctx, "evaluation-17", client.LeaseSpec{TTL: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	info, err := c.CreateSandbox(ctx, client.SandboxSpec{RunID: lease.RunID, LeaseEpoch: lease.Epoch})
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range []string{"make", "make check"} {
		if lease, err = c.RenewLease(ctx, lease); errors.Is(err, client.ErrStaleLease) {
			return // It has lapsed, or another worker has the run.
		} else if err != nil {
			log.Fatal(err)
		}
		result, err := c.Sandbox(info.ID).Run(ctx, client.Command{Shell: step})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(step, result.ExitCode)
	}
	if err := c.ReleaseLease(ctx, lease); err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_Sandboxes() {
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	for info, err := range c.Sandboxes(context.Background(), map[string]string{"team": "search"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(info.ID, info.ExpiresAt)
	}
}
