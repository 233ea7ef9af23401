//go:build linux

package bench

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

const downloadBytes = 1 << 30

// Both readers are the same program, taking bytes as fast as they come.
const (
	drain = `
import sys, time
def drain(source):
    began, total, buffer = time.monotonic(), 0, bytearray(1 << 20)
    while count := source.readinto(buffer):
        total += count
    print(total, time.monotonic() - began)
`
	fromStdin = drain + `drain(sys.stdin.buffer)`
	fromURL   = drain + `
import ssl, urllib.request
page = urllib.request.urlopen(sys.argv[1], context=ssl.create_default_context(cadata=sys.argv[2]))
print(flush=True)
drain(page)`
)

// download is a sandbox that may reach a server, whose page /N has N bytes.
type download struct {
	node        *product.Node
	box         *product.Sandbox
	certificate string
}

func newDownload(b *testing.B, network *sealed.Network) download {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(path.Base(r.URL.Path))
		w.Header().Set("Content-Length", strconv.Itoa(size))
		for chunk, err := make([]byte, 1<<20), error(nil); size > 0 && err == nil; size -= len(chunk) {
			_, err = w.Write(chunk)
		}
	})
	plain := &httptest.Server{Listener: network.Listen(b, "203.0.113.10:80"), Config: &http.Server{Handler: handler}}
	plain.Start()
	b.Cleanup(plain.Close)
	secure := &httptest.Server{Listener: network.Listen(b, "203.0.113.10:443"), Config: &http.Server{Handler: handler}}
	secure.StartTLS()
	b.Cleanup(secure.Close)
	// The name in the library's own certificate.
	network.DNS.Set(b, "example.com", "203.0.113.10")
	node := product.Install(b).StartNode(b, sandbox.HostImage, product.Allowing(b, "example.com:80", "example.com:443"))
	return download{node, node.NewSandbox(b), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))}
}

func (d download) command(scheme string, size int) sandbox.Command {
	return product.Online("python3", "-c", fromURL, fmt.Sprintf("%s://example.com/%d", scheme, size), d.certificate)
}

// seconds returns how long a reader says that it took.
func (d download) seconds(b *testing.B, command sandbox.Command, size int) (seconds float64) {
	result := d.box.Execute(b, command)
	var got int
	if _, err := fmt.Sscan(string(result.Stdout), &got, &seconds); err != nil || got != size {
		b.Fatalf("wanted %d bytes: %s", size, product.Describe(result))
	}
	return seconds
}

// BenchmarkDownload times 1 GiB through the proxy, by plain HTTP and by HTTPS,
// beside 1 GiB of stdin, which takes the guest's stream and nothing else.
func BenchmarkDownload(b *testing.B) {
	sealed.Measure(b, func(b *testing.B, network *sealed.Network) {
		d, input := newDownload(b, network), make([]byte, sandbox.MaxStdinBytes)
		var bare, plain, secure []float64
		for range 3 {
			var total float64
			for range downloadBytes / len(input) {
				command := product.Command("python3", "-c", fromStdin)
				command.Stdin = input
				total += d.seconds(b, command, len(input))
			}
			bare = append(bare, total)
			plain = append(plain, d.seconds(b, d.command("http", downloadBytes), downloadBytes))
			secure = append(secure, d.seconds(b, d.command("https", downloadBytes), downloadBytes))
		}
		b.ReportMetric(downloadBytes>>20/measure.Median(bare), "MiB/s-stream")
		b.ReportMetric(downloadBytes>>20/measure.Median(plain), "MiB/s-http")
		b.ReportMetric(downloadBytes>>20/measure.Median(secure), "MiB/s-https")
		b.ReportMetric(measure.Median(bare)/measure.Median(plain), "ratio-http")
		b.ReportMetric(measure.Median(bare)/measure.Median(secure), "ratio-https")
	})
}

// BenchmarkDownloadMemory measures the node's peak resident size after small
// downloads, and again after large ones.
func BenchmarkDownloadMemory(b *testing.B) {
	sealed.Measure(b, func(b *testing.B, network *sealed.Network) {
		d := newDownload(b, network)
		peak := func(size int) float64 {
			d.seconds(b, d.command("http", size), size)
			d.seconds(b, d.command("https", size), size)
			return measure.Mebibytes(b, d.node.Pid(), "status", "VmHWM")
		}
		small, large := peak(32<<20), peak(downloadBytes)
		b.ReportMetric(small, "MiB-with-32MiB")
		b.ReportMetric(large, "MiB-with-1GiB")
		b.ReportMetric(large/small, "ratio")
	})
}

// BenchmarkCancel times a cancellation to its result, during a download and during a sleep.
func BenchmarkCancel(b *testing.B) {
	sealed.Measure(b, func(b *testing.B, network *sealed.Network) {
		d := newDownload(b, network)
		cancelling := func(command sandbox.Command) float64 {
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			cancelled := make(chan time.Time, 1)
			result, err := d.node.Execute(ctx, d.box.Handle, command, func(sandbox.Event) {
				time.AfterFunc(200*time.Millisecond, func() {
					cancelled <- time.Now()
					cancel()
				})
			})
			if err != nil || result.KilledBy != sandbox.KilledCancelled {
				b.Fatalf("%s, %v", product.Describe(result), err)
			}
			return float64(time.Since(<-cancelled)) / float64(time.Millisecond)
		}
		var busy, idle []float64
		for range 11 {
			busy = append(busy, cancelling(d.command("https", downloadBytes)))
			idle = append(idle, cancelling(product.Command("python3", "-c", "import time; print(flush=True); time.sleep(60)")))
		}
		b.ReportMetric(measure.Median(busy), "ms-downloading")
		b.ReportMetric(measure.Median(idle), "ms-sleeping")
		b.ReportMetric(measure.Median(busy)/measure.Median(idle), "ratio")
	})
}
