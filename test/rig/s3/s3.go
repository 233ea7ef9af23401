//go:build linux

// Package s3 starts conda-forge's SeaweedFS for a test, as an S3 server on
// loopback that asks for credentials. Starting takes 16 s, mostly idle, so share a
// server among cases, and give each a [Place].
package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/glovebox-sh/glovebox/test/rig/internal/conda"
)

// Bucket is the one that every server has.
const Bucket = "artifacts"

// Server is a running SeaweedFS.
type Server struct {
	// Address is where it serves S3, in plain HTTP.
	Address                      string
	AccessKeyID, SecretAccessKey string

	client *minio.Core
}

// Start starts a server with an empty bucket, until the test ends.
func Start(tb testing.TB) *Server {
	tb.Helper()
	prefix, err := conda.Prefix("seaweedfs", "seaweedfs=4.18")
	if err != nil {
		tb.Fatal(err)
	}
	s := &Server{AccessKeyID: rand.Text(), SecretAccessKey: rand.Text()}
	// Another program may take a port before the server does.
	for range 3 {
		if err = s.start(tb, filepath.Join(prefix, "bin", "weed")); !errors.Is(err, errEnded) {
			break
		}
	}
	if err != nil {
		tb.Fatalf("SeaweedFS did not start: %v", err)
	}
	return s
}

var errEnded = errors.New("it ended")

func (s *Server) start(tb testing.TB, program string) error {
	directory := tb.TempDir()
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`,
		s.AccessKeyID, s.SecretAccessKey)
	if err := os.WriteFile(filepath.Join(directory, "s3.json"), []byte(identities), 0o600); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(directory, "log"))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(program, "-logtostderr", "server", "-s3", "-s3.config=s3.json", "-dir=.",
		"-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0",
		"-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock")
	ports := map[string]string{}
	for _, service := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{service + ".port", service + ".port.grpc"} {
			ports[flag] = freePort()
			cmd.Args = append(cmd.Args, "-"+flag+"="+ports[flag])
		}
		// No flag moves these sockets.
		tb.Cleanup(func() { os.Remove("/tmp/seaweedfs-" + service + "-grpc-" + ports[service+".port.grpc"] + ".sock") })
	}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = directory, []string{"HOME=" + directory, "TMPDIR=" + directory}, log, log
	ended, err := launch(tb, cmd)
	if err != nil {
		return err
	}

	s.Address = "127.0.0.1:" + ports["s3.port"]
	transport := &http.Transport{}
	tb.Cleanup(transport.CloseIdleConnections)
	if s.client, err = minio.NewCore(s.Address, &minio.Options{
		Creds: credentials.NewStaticV4(s.AccessKeyID, s.SecretAccessKey, ""), Transport: transport, Region: "us-east-1", MaxRetries: 1,
	}); err != nil {
		return err
	}
	// A new server takes one object, and then no other until it is 15 s old.
	for range 2 {
		if err := s.await(tb.Context(), ended); err != nil {
			text, _ := os.ReadFile(log.Name()) // It only explains.
			return fmt.Errorf("%w\n%s", err, text)
		}
	}
	return nil
}

// freePort is below the range from which the kernel picks, which other tests are
// drawing on while the server starts.
func freePort() string {
	for {
		port := strconv.Itoa(10000 + mathrand.IntN(20000))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); !errors.Is(err, syscall.EADDRINUSE) {
			if err == nil {
				listener.Close()
			}
			return port
		}
	}
}

// launch runs cmd until the test ends, even by a crash.
func launch(tb testing.TB, cmd *exec.Cmd) (<-chan struct{}, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started, ended := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // The signal comes when this thread ends.
		defer close(ended)
		started <- cmd.Start()
		_ = cmd.Wait() // It is killed, or its log explains.
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	tb.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended by itself.
		<-ended
	})
	return ended, nil
}

// await returns once the bucket takes an object, which is later than the port opens.
func (s *Server) await(ctx context.Context, ended <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		_ = s.client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // It may be there from the last round.
		_, err := s.client.Client.PutObject(ctx, Bucket, "ready", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		if err == nil {
			return s.client.RemoveObject(ctx, Bucket, "ready", minio.RemoveObjectOptions{})
		}
		select {
		case <-ended:
			return errEnded
		case <-ctx.Done():
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// List returns the keys that begin with a prefix, without it: of objects, and of unfinished uploads.
func (s *Server) List(tb testing.TB, prefix string) (objects, unfinished []string) {
	tb.Helper()
	for object := range s.client.ListObjectsIter(tb.Context(), Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			tb.Fatal(object.Err)
		}
		objects = append(objects, strings.TrimPrefix(object.Key, prefix))
	}
	uploads, err := s.client.ListMultipartUploads(tb.Context(), Bucket, prefix, "", "", "", 1000)
	if err != nil {
		tb.Fatal(err)
	}
	for _, upload := range uploads.Uploads {
		unfinished = append(unfinished, strings.TrimPrefix(upload.Key, prefix))
	}
	return objects, unfinished
}
