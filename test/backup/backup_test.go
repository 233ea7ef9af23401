//go:build linux

package backup

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

type object = map[string]any

func want(t *testing.T, outcome product.Outcome, exitCode int, text string) {
	t.Helper()
	if outcome.ExitCode != exitCode || !strings.Contains(outcome.Stderr, text) {
		t.Fatalf("got %+v, want the exit code %d and %q", outcome, exitCode, text)
	}
}

const (
	chat    = "/v1/conversations/chat"
	furnish = `mkdir -p deep/shut; echo kept > deep/shut/a; ln deep/shut/a twin; ln -s /etc/passwd link; echo x > "$(printf 'odd\377')"
		truncate -s 20M sparse; echo mid | dd of=sparse bs=1M seek=7 conv=notrunc 2>/dev/null; printf '#!/bin/sh' > run; chmod 750 run; touch -d 2020-02-02 run; chmod 0 deep/shut`
	describe = `stat -c '%n %a %h %s %Y' run twin sparse; stat -c %a deep/shut; readlink link; cat twin odd*; sha256sum sparse; du -m sparse`
)

func TestARestoredServerHasItAll(t *testing.T) {
	for name, install := range map[string]func(testing.TB) *product.Installation{"root": product.Install, "rootless": product.InstallRootless} {
		t.Run(name, func(t *testing.T) {
			i := install(t)
			i.ImportImage(t)
			old := i.Serve(t, cluster.SmallSandboxes+"image: test\n")
			old.Expect(t, http.StatusOK, "POST /v1/apply", "kind: Policy\nname: kept\n")
			old.Expect(t, http.StatusOK, "POST "+chat+"/commands", object{"shell": furnish, "configuration_id": "assistant"}).Has(t, "exit_code", "0")
			before := old.Shell(t, chat, describe).Get("stdout")
			artifact := "/v1/artifacts/" + old.Expect(t, http.StatusCreated, "POST "+chat+"/exports", object{"path": "twin"}).Get("artifact_id")
			live := old.Create(t, nil)

			want(t, product.Finish(t, old.Command(t, "backup", "whole")), 125, "--skip-busy-workspaces")
			want(t, product.Finish(t, old.Command(t, "backup", "--skip-busy-workspaces", "online")), 0, "left out 1 busy workspace")
			if err := old.Stop(); err != nil {
				t.Fatal(err)
			}
			want(t, product.Finish(t, old.Command(t, "backup", "whole")), 0, "the records, the images, 1 artifact and 1 persistent workspace")
			want(t, product.Finish(t, old.Command(t, "backup", "whole")), 125, "exists")
			if info, err := os.Stat(filepath.Join(i.WorkDir, "whole")); err != nil || info.Mode() != 0o600 {
				t.Errorf("the backup is %v, %v", info, err)
			}
			want(t, product.Finish(t, old.Command(t, "restore", "whole")), 125, "is not empty")

			restore := func(file, settings string) *product.Server {
				server := i.NewServer(t)
				server.DataDir, server.Settings = filepath.Join(i.WorkDir, file+".d"), old.Settings+settings
				want(t, product.Finish(t, server.Command(t, "restore", file)), 0, "restored")
				server.Start(t)
				server.Expect(t, http.StatusOK, "GET /v1/policies/kept", nil)
				if content := server.Expect(t, http.StatusOK, "GET "+artifact+"/content", nil); content != "kept\n" {
					t.Errorf("the artifact has %q", content)
				}
				return server
			}
			restore("whole", "").Shell(t, chat, describe).Has(t, "stdout", before, "stderr", "", "reset", "processes")
			online := restore("online", "artifacts: {directory: "+filepath.Join(i.WorkDir, "apart")+"}\n")
			online.Shell(t, chat, "ls").Has(t, "stdout", "", "reset", "workspace")
			online.Expect(t, http.StatusOK, "GET "+live, nil).Has(t, "end_reason", "lost")
		})
	}
}

func TestThereIsNoBackupOfNothing(t *testing.T) {
	i := product.Install(t)
	want(t, i.Glovebox(t, "backup", "--data-dir", "absent", "file"), 125, "there is no data")
	if left, _ := os.ReadDir(i.WorkDir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}
