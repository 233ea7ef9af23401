// Package measure holds what benchmarks share.
package measure

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"
)

// Median returns the middle value.
func Median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// Percentile returns the least value that so many in a hundred don't exceed.
func Percentile(values []float64, percent int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

// RunningTime returns the processor time that the live threads of some processes have had.
func RunningTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, thread := range threads {
			var ran time.Duration
			text, _ := os.ReadFile(thread)
			_, _ = fmt.Sscan(string(text), &ran)
			total += ran
		}
	}
	return total
}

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
