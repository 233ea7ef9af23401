//go:build linux

package main

import (
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestAnalyst(t *testing.T) {
	install := product.Install(t)
	install.AddBase(t)
	server, chartPath := install.Serve(t, "image: base\n"), filepath.Join(install.WorkDir, "chart.png")
	analyse := func(csvPath string) product.Outcome {
		cmd := exec.Command("go", "run", "./examples/analyst", csvPath, chartPath)
		cmd.Dir, cmd.Env = product.Root(t), append(os.Environ(), "GLOVEBOX_SERVER="+server.URL)
		return product.Finish(t, cmd)
	}
	if outcome := analyse("examples/analyst/sales.csv"); outcome.ExitCode != 0 || outcome.Stdout != "east brought in the most: 6,000 of 15,000\n" {
		t.Fatalf("%+v", outcome)
	}
	file, err := os.Open(chartPath)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	chart, err := png.Decode(file)
	if err != nil {
		t.Fatal(err)
	}
	heights, totals := barHeights(chart), []float64{6000, 4500, 3000, 1500}
	if len(heights) != len(totals) || heights[0] < chart.Bounds().Dy()/2 {
		t.Fatalf("the bars are %v pixels high, in %v", heights, chart.Bounds())
	}
	for i, total := range totals {
		if want := total / totals[0] * float64(heights[0]); math.Abs(float64(heights[i])-want) > 3 {
			t.Errorf("of the bars %v, number %d should be %.0f pixels high", heights, i, want)
		}
	}

	if outcome := analyse(install.WriteFile(t, "other.csv", "a,b\n1,2\n")); outcome.ExitCode == 0 || !strings.Contains(outcome.Stderr, "KeyError: 'region'") {
		t.Errorf("a file without the columns: %+v", outcome)
	}
	server.Expect(t, 200, "GET /v1/sandboxes", nil).Has(t, "items", "[]")
}

// barHeights measures each run of columns that have the bars' colour, from the left.
func barHeights(chart image.Image) (heights []int) {
	bounds, inBar := chart.Bounds(), false
	for x := bounds.Min.X; x < bounds.Max.X; x++ {
		var height int
		for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
			if color.RGBAModel.Convert(chart.At(x, y)) == (color.RGBA{R: 0x1f, G: 0x77, B: 0xb4, A: 0xff}) {
				height++
			}
		}
		if height > 0 && !inBar {
			heights = append(heights, 0)
		}
		if inBar = height > 0; inBar {
			heights[len(heights)-1] = max(heights[len(heights)-1], height)
		}
	}
	return heights
}
