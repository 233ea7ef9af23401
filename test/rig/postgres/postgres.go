//go:build linux

// Package postgres starts Debian's PostgreSQL for a test, on a Unix socket of its own.
package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// nobody runs the server, which refuses root.
const nobody = 65534

// Server is a running PostgreSQL.
type Server struct {
	programs, directory string
	cmd                 *exec.Cmd
	log                 bytes.Buffer
}

// Start starts a server with no data, until the test ends.
func Start(tb testing.TB) *Server {
	tb.Helper()
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		tb.Fatal("PostgreSQL is not installed; `make test-setup` installs it")
	}
	// Not the test's own, whose parent nobody can't enter and whose path may be too long for a socket.
	directory, err := os.MkdirTemp("", "glovebox-pg-") //nolint:usetesting // See above.
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { os.RemoveAll(directory) })
	if os.Geteuid() == 0 {
		if err := os.Chown(directory, nobody, nobody); err != nil {
			tb.Fatal(err)
		}
	}
	s := &Server{programs: filepath.Dir(installed[len(installed)-1]), directory: directory}
	// As on most real servers, and unlike in SQLite, text doesn't sort by its bytes.
	initdb := s.command("initdb", "-D", "data", "-U", "glovebox", "-A", "trust", "-E", "UTF8", "--no-sync",
		"--locale=C", "--locale-provider=icu", "--icu-locale=en")
	if output, err := initdb.CombinedOutput(); err != nil {
		tb.Fatalf("initdb: %v\n%s", err, output)
	}
	tb.Cleanup(s.Stop)
	s.Resume(tb)
	return s
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.programs, program), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.directory, []string{}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// Resume starts a server that has been stopped.
func (s *Server) Resume(tb testing.TB) {
	tb.Helper()
	s.cmd = s.command("postgres", "-D", "data", "-k", s.directory, "-c", "listen_addresses=", "-c", "fsync=off")
	s.cmd.Stderr = &s.log
	if err := s.cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		err := s.exec("SELECT 1")
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			s.Stop()
			tb.Fatalf("PostgreSQL did not start: %v\n%s", err, &s.log)
		}
	}
}

// Stop stops the server, and cuts its connections.
func (s *Server) Stop() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Signal(syscall.SIGINT) // Both fail only if it has ended by itself.
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://glovebox@/%s?host=%s", database, s.directory)
}

func (s *Server) exec(statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// NewDatabase returns the URL of an empty database.
func (s *Server) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	if err := s.exec("CREATE DATABASE " + name); err != nil {
		tb.Fatal(err)
	}
	return s.url(name)
}

// Socket returns where the server listens.
func (s *Server) Socket() string { return filepath.Join(s.directory, ".s.PGSQL.5432") }
