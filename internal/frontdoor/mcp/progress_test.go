package mcp

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAResultKeepsItsDistanceFromProgress(t *testing.T) {
	for _, test := range []struct{ work, want time.Duration }{
		{time.Second, time.Second},
		{progressInterval + time.Millisecond, progressInterval + resultGap},
		{progressInterval + time.Second, progressInterval + time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			var sent []string
			began, p := time.Now(), reportProgress(t.Context(), func(_ context.Context, message string) { sent = append(sent, message) })
			time.Sleep(test.work)
			p.stop()
			if took := time.Since(began); took != test.want || !slices.Equal(sent, slices.Repeat([]string{working}, int(test.work/progressInterval))) {
				t.Errorf("after %s of work the result came at %s, behind %q", test.work, took, sent)
			}
		})
	}
}
