// Command analyst answers a question about a CSV file with a chart: which region
// brought in the most revenue? It needs the image base, for pandas and matplotlib:
//
//	glovebox image build
//	glovebox serve --image base
//	go run ./examples/analyst examples/analyst/sales.csv chart.png
//
// An assistant would have its model write the cells. The rest would be the same.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/glovebox-sh/glovebox/client"
)

// The second cell uses a variable that the first has left in the interpreter.
const (
	load = `import pandas as pd
revenue = pd.read_csv("sales.csv").groupby("region")["revenue"].sum().sort_values(ascending=False)
print(f"{revenue.index[0]} brought in the most: {revenue.iloc[0]:,} of {revenue.sum():,}")`

	plot = `revenue.plot.bar(title="Revenue by region", ylabel="revenue", color="#1f77b4", rot=0);`
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: analyst SALES.csv CHART.png")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "analyst:", err)
		os.Exit(1)
	}
}

func run(csvPath, chartPath string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	sales, err := os.ReadFile(csvPath)
	if err != nil {
		return err
	}
	glovebox, err := client.FromEnvironment()
	if err != nil {
		return err
	}
	info, err := glovebox.CreateSandbox(ctx, client.SandboxSpec{ConfigurationID: "interactive"})
	if err != nil {
		return err
	}
	box := glovebox.Sandbox(info.ID)
	defer func() { err = errors.Join(err, box.Destroy(context.WithoutCancel(ctx))) }()
	if _, err := box.WriteFile(ctx, "sales.csv", bytes.NewReader(sales), 0o644); err != nil {
		return err
	}

	loaded, err := runCell(ctx, box, load)
	if err != nil {
		return err
	}
	fmt.Print(loaded.Stdout)
	plotted, err := runCell(ctx, box, plot)
	if err != nil {
		return err
	}
	for _, result := range plotted.Results {
		if result.PNG != nil {
			return os.WriteFile(chartPath, result.PNG, 0o666)
		}
	}
	return errors.New("the cell drew no chart")
}

// runCell takes an exception for a failure. An assistant would show its model the traceback, and let it try again.
func runCell(ctx context.Context, box *client.Sandbox, code string) (*client.CellResult, error) {
	result, err := box.RunCell(ctx, client.Cell{Code: code})
	if err == nil && result.Error != nil {
		return nil, result.Error
	}
	return result, err
}
