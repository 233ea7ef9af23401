// Package measure holds what benchmarks share.
package measure

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

// Median returns the middle value.
func Median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// TotalPSS returns the proportional set size of some processes, in MiB.
func TotalPSS(tb testing.TB, pids []int) (total float64) {
	tb.Helper()
	for _, pid := range pids {
		total += Mebibytes(tb, pid, "smaps_rollup", "Pss")
	}
	return total
}

// Mebibytes reads a counter from one of a process's files in /proc.
func Mebibytes(tb testing.TB, pid int, file, counter string) float64 {
	tb.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	match := regexp.MustCompile(`(?m)^` + counter + `:\s+(\d+) kB`).FindSubmatch(text)
	if match == nil {
		tb.Fatalf("the %s of process %d has no %s (%v)", file, pid, counter, err)
	}
	kibibytes, _ := strconv.ParseFloat(string(match[1]), 64) // The pattern admits only numbers.
	return kibibytes / 1024
}
