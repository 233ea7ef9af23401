package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/glovebox-sh/glovebox/client"
)

// A command that needs a person's yes is made twice: once to ask, and once to run.
func ExampleClient_AwaitApproval() {
	ctx := context.Background()
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	box, command := c.Conversation("chat-1"), client.Command{Args: []string{"curl", "https://api.example.com/"}, Network: true}
	result, err := box.Run(ctx, command)
	if pending, ok := errors.AsType[*client.ApprovalPendingError](err); ok {
		fmt.Println("waiting for", pending.ApprovalID, "to reach", pending.Destinations)
		if _, err := c.AwaitApproval(ctx, pending.ApprovalID); err != nil {
			log.Fatal(err)
		}
		// If it was denied or has expired, this is an error that says so.
		command.ApprovalID = pending.ApprovalID
		result, err = box.Run(ctx, command)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Stdout)
}
