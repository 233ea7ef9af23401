//go:build linux && integration

package installed

import (
	"net/http"
	"testing"
)

// quotaScript prints one line for each way of trying to pass 8 MiB or 100 files.
const quotaScript = `
import errno, os, shutil, threading
MiB = 1 << 20
def fill(file, most=32):
    "Returns the MiB that fitted."
    written = 0
    try:
        while written < most * MiB:
            written += os.write(file, bytes(64 << 10))
    except OSError as error:
        assert error.errno == errno.ENOSPC, error
    return written / MiB
def new(name):
    return os.open(name, os.O_WRONLY | os.O_CREAT)
def report(what, amount):
    print(what, round(amount), amount <= 8)

files, amounts = [new(f"w{i}") for i in range(8)], []
writers = [threading.Thread(target=lambda file=file: amounts.append(fill(file))) for file in files]
[writer.start() for writer in writers], [writer.join() for writer in writers]
report("parallel", sum(amounts))
[os.ftruncate(file, 0) for file in files]
held = new("held")
report("truncated", fill(held))
os.remove("held")
report("deleted while open", fill(new("a")))
os.close(held)
report("closed", fill(new("b")))

count = len(os.listdir())
os.truncate("b", 0)
try:
    for i in range(500):
        os.close(new(f"f{i}"))
        count += 1
except OSError as error:
    print("files", count, errno.errorcode[error.errno])
os.remove("f0")
os.mkdir("again")
`

func TestFUSEHoldsAWorkspaceToItsQuota(t *testing.T) {
	for _, mode := range []string{"ephemeral", "shared"} {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t)
			b := f.start(f.configure(`"workspace": "`+mode+`", "limits": {"workspace_bytes": "8MiB", "inodes_max": 100}`, `"filesystem": {"on_quota": "error"}`))
			f.shell(b, "stat -f -c %T .").Has(t, "stdout", "fuseblk\n")
			f.other.Expect(t, http.StatusOK, "POST "+b.conversation+"/execute-command", map[string]string{"python": quotaScript}).Has(t, "stderr", "",
				"stdout", "parallel 8 True\ntruncated 8 True\ndeleted while open 0 True\nclosed 8 True\nfiles 100 ENOSPC\n")
			if got := f.field(b.pod, ".spec.containers[?(@.securityContext.privileged==true)].name"); got != "quota" {
				t.Errorf("the privileged containers are %q", got)
			}
		})
	}
}

func TestAPodGoesEvenIfItsFUSEServerIsKilled(t *testing.T) {
	f := newFixture(t)
	f.wantNothingLeft()
	b := f.start("default")
	f.kill("quota-server")
	f.wantNothingLeft()
	f.shell(b, "true").Has(t, "reset", "workspace")
}

func TestQuotasWithoutFUSE(t *testing.T) {
	f := newFixture(t)
	b := f.start(f.configure(`"limits": {"workspace_bytes": "8MiB", "inodes_max": 50}`, `"filesystem": {"on_quota": "error"}`))
	f.shell(b, "head -c 7M /dev/zero > first").Has(t, "exit_code", "0")
	// The sidecar has hashed it, and with a cache of its own would hold it open.
	f.shell(b, "rm first; head -c 7M /dev/zero > second").Has(t, "exit_code", "0")
	f.other.Expect(t, http.StatusNoContent, "DELETE "+b.conversation+"/files?path=second", nil)
	f.shell(b, "head -c 9M /dev/zero > third").Has(t, "exit_code", "1", "files_changed.0.size_bytes", "8388608")
	// Inodes give no ENOSPC here, so they kill under either policy.
	f.shell(b, "touch $(seq 200); sleep 30").Has(t, "killed_by", "DISK")
	f.shell(b, "for d in /tmp /dev/shm; do head -c 140M /dev/zero > $d/f; wc -c < $d/f; rm $d/f; done").Has(t, "stdout", "134217728\n67108864\n")
}
