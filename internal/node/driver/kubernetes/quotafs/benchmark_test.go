//go:build linux

package quotafs

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// BenchmarkAgainstTheBareDirectory reports how many times longer each job takes on a mount.
func BenchmarkAgainstTheBareDirectory(b *testing.B) {
	const tree = `for d in $(seq 20); do mkdir -p t/$d; for f in $(seq 100); do echo $d $f > t/$d/$f; done; done`
	for _, job := range []struct{ name, setup, script string }{
		{"write 1 MiB at a time", "", `dd if=/dev/zero of=f bs=1M count=256; rm f`},
		{"write 4 KiB at a time", "", `dd if=/dev/zero of=f bs=4k count=8192; rm f`},
		{"read again", `head -c 256M /dev/zero > f; cat f > /dev/null`, `cat f > /dev/null`},
		{"unpack and delete", tree + `; tar cf a t; rm -r t`, `tar xf a; rm -r t`},
		{"read small files", tree, `grep -r none t || :`},
		{"git status", tree + `; sleep 1; git init -q; git add .; git status`, `git status`},
		{"compile", `echo 'int main(){}' > m.c`, `gcc m.c; ./a.out`},
	} {
		b.Run(job.name, func(b *testing.B) {
			quota := Quota{Bytes: 1 << 30, Inodes: 100_000}
			f := newFixture(b, quota)
			directories := [2]string{f.path("."), newUnmounted(b, onDisk, quota).behind(".")}
			for _, directory := range directories {
				f.run(command(directory, job.setup))
			}
			var took [2]time.Duration
			for b.Loop() {
				for i, directory := range directories {
					began := time.Now()
					f.run(command(directory, job.script))
					took[i] += time.Since(began)
				}
			}
			b.ReportMetric(took[0].Seconds()/took[1].Seconds(), "x-bare")
			b.ReportMetric(took[0].Seconds()*1000/float64(b.N), "ms-mounted")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkMemory reports the server's peak resident memory, when empty and then
// for each inode, once they have all been listed a few times.
func BenchmarkMemory(b *testing.B) {
	const inodes = 100_000
	for _, shape := range []struct {
		name      string
		nameBytes int
		create    func(path string) error
	}{
		{"files", 16, func(path string) error { return os.WriteFile(path, []byte{1}, 0o644) }},
		{"directories with the longest names", unix.NAME_MAX, func(path string) error { return os.Mkdir(path, 0o755) }},
	} {
		b.Run(shape.name, func(b *testing.B) {
			for b.Loop() {
				f := newUnmounted(b, onTmpfs, Quota{Bytes: 1 << 30, Inodes: inodes})
				f.start()
				f.must(f.write("f", 1<<14), os.Remove(f.path("f")))
				base := f.peakMemory()
				for i := range inodes {
					f.must(shape.create(f.path(fmt.Sprintf("%0*d", shape.nameBytes, i))))
				}
				f.shell(`for i in 1 2 3; do ls -l > /dev/null; done`)
				b.ReportMetric(base/(1<<20), "MiB-base")
				b.ReportMetric((f.peakMemory()-base)/inodes, "B/inode")
				f.stop()
			}
		})
	}
}

func (f *fixture) peakMemory() (bytes float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", f.server.Process.Pid))
	f.must(err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(line, &bytes)
	f.must(err)
	return bytes * 1024
}
