package client_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/glovebox-sh/glovebox/client"
)

// A server runs on in the background, and later commands reach it on localhost.
func ExampleSandbox_Start() {
	ctx := context.Background()
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	box := c.Conversation("chat-2").WithConfiguration("interactive")
	server, err := box.Start(ctx, client.ProcessSpec{Args: []string{"python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "8000"}})
	if err != nil {
		log.Fatal(err)
	}
	// Its first line says that it is listening.
	output := server.Output(ctx, 0)
	_, err = bufio.NewReader(output).ReadString('\n')
	if output.Close(); err != nil {
		log.Fatal(err)
	}
	result, err := box.Run(ctx, client.Command{Python: `from urllib.request import urlopen; print(urlopen("http://localhost:8000").status)`})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Stdout)
	if err := server.Kill(ctx); err != nil {
		log.Fatal(err)
	}
}

// Input and output are streams. With much of both, write and follow at once.
func ExampleProcess_Follow() {
	ctx := context.Background()
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	sorter, err := c.Conversation("chat-2").WithConfiguration("interactive").Start(ctx, client.ProcessSpec{Args: []string{"sort"}, Stdin: true, Followed: true})
	if err != nil {
		log.Fatal(err)
	}
	input := sorter.Input(ctx)
	if _, err := io.Copy(input, strings.NewReader("b\na\n")); err != nil {
		log.Fatal(err)
	}
	if err := input.Close(); err != nil {
		log.Fatal(err)
	}
	info, err := sorter.Follow(ctx, client.Following{Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("exit code", info.ExitCode)
}

// Variables last from one cell to the next, also past an exception.
func ExampleSandbox_RunCell() {
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	box := c.Conversation("chat-2").WithConfiguration("interactive")
	for _, code := range []string{"x = 6", "x / 0", "x * 7"} {
		result, err := box.RunCell(context.Background(), client.Cell{Code: code})
		if err != nil {
			log.Fatal(err)
		}
		if result.Error != nil {
			fmt.Println(result.Error)
		} else if result.Text() != "" {
			fmt.Println(result.Text())
		}
	}
}
