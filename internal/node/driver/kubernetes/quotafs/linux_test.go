//go:build linux

package quotafs

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// TestLinuxIsTheOracle runs each script on a mount and in a bare directory.
func TestLinuxIsTheOracle(t *testing.T) {
	for name, script := range map[string]string{
		"git": `git init -qb main .; mkdir d; seq 1000 > d/a; ln -s d/a l; git add .
			git -c user.name=a -c user.email=a@example.com commit -qm one; git gc -q; git fsck
			git clone -q . c; echo x >> d/a; git status --short; git -C c rev-parse 'HEAD^{tree}'`,
		"compiler": `echo 'int puts(const char*); int main(){puts("hi");}' > m.c; gcc m.c -o m; ./m; gcc m.c -o m; ./m`,
		"tar": `mkdir -p a/b x; echo 1 > a/b/f; ln a/b/f a/h; ln -s b/f a/l; mkfifo a/p; chmod 640 a/p
			touch -hd '2001-02-03 04:05:06.123456789' a/b/f a/l a/p a/b a; tar -H posix -cf t a; tar -C x -xpf t
			find x/a -printf '%p %M %n %U %G %T@ %l\n' | sort; rm -r a x; ls -a`,
		"append and truncate": `echo long > f; echo a > f; for i in 1 2 3 4; do seq 200 >> f & done; wait; wc f
			truncate -s 1 f; truncate -s 5 f; od -c f; cp f g; cmp f g`,
		"permissions": `echo x > f; chmod 0 f; cat f || :; mkdir -m 500 d; touch d/f || :; chown 0 f || :
			(umask 077; touch u; mkdir v); mkdir g; chmod g+s g; mkdir g/d
			for n in s t; do touch $n; chmod 6755 $n; done; echo x >> s; truncate -s 9 t; stat -c '%n %a %u %g' u v g/d s t`,
		"errors": `mkdir -p d/e o; touch f; rmdir d || :; mv -T o d || :; mv d d/e || :; mkdir f || :; mknod n c 1 3 || :
			touch $(printf %0256d 0) || :; touch $(printf %0255d 0); ls`,
		"deleted directory": `mkdir d; cd d; rmdir ../d; stat -c %h .; ls; touch f || :`,
		"hard links":        `echo 1 > a; mkdir d; ln a d/b; exec 3>> a; rm a; echo 2 >&3; mv d e; cat e/b; stat -c %h e/b`,
		"fifo":              `mkfifo p; echo through > p & cat p; wait`,
		"sqlite": `python3 -c '
import sqlite3
for mode in "delete", "wal":
    a, b = (sqlite3.connect(mode, timeout=0, isolation_level=None) for _ in "ab")
    a.executescript(f"pragma journal_mode={mode}; create table t(x); begin immediate; insert into t values(1)")
    try: b.execute("insert into t values(2)")
    except sqlite3.OperationalError as e: print(e)
    a.execute("commit"); print(b.execute("select * from t").fetchall())'`,
		"python": `python3 -c '
import fcntl, mmap, os, socket, tempfile
s = socket.socket(socket.AF_UNIX); s.bind("s"); s.listen()
c = socket.socket(socket.AF_UNIX); c.connect("s"); c.send(b"x"); print(s.accept()[0].recv(1))
f = open("m", "w+b"); f.truncate(9000); m = mmap.mmap(f.fileno(), 0); fcntl.lockf(f, fcntl.LOCK_EX)
if not os.fork():
    try: fcntl.lockf(f, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError: m[8000:8006] = b"locked"
    os._exit(0)
os.wait(); print(os.pread(f.fileno(), 6, 8000))
t = tempfile.TemporaryFile(dir="."); os.write(t.fileno(), b"abc"); t.truncate(2); os.fchmod(t.fileno(), 0o400); os.fsync(t.fileno())
st = os.fstat(t.fileno()); print(st.st_nlink, st.st_size, oct(st.st_mode), open(f"/proc/self/fd/{t.fileno()}").read())
os.mkdir("d"); open("d/a", "w").close()
for e in os.scandir("d"): open(e.path + "+", "w").close()
print(sorted(os.listdir("d")))'`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, roomy)
			bare := newUnmounted(t, onDisk, roomy)
			if diff := cmp.Diff(f.run(command(bare.behind("."), script)), f.shell(script)); diff != "" {
				t.Errorf("-bare +mounted:\n%s", diff)
			}
		})
	}
}

func TestRenameFlags(t *testing.T) {
	f := newFixture(t, roomy)
	f.shell(`echo file > a; mkdir b; echo inner > b/f`)
	rename := func(from, to string, flags uint) error {
		return unix.Renameat2(unix.AT_FDCWD, f.path(from), unix.AT_FDCWD, f.path(to), flags)
	}
	f.wantError("replacing", rename("b/f", "a", unix.RENAME_NOREPLACE), unix.EEXIST)
	f.wantError("leaving a whiteout", rename("a", "c", unix.RENAME_WHITEOUT), unix.EINVAL)
	f.must(rename("a", "b", unix.RENAME_EXCHANGE), rename("b", "c", unix.RENAME_NOREPLACE))
	if got := f.shell(`echo more >> a/f; cat a/f c`); got != "inner\nmore\nfile\n" {
		t.Errorf("got %q", got)
	}
	f.wantUsed(3, 3)
}

func TestInodeNumbersOutliveTheServer(t *testing.T) {
	f := newFixture(t, roomy)
	f.must(f.write("a", 1))
	before := f.stat("a")
	f.must(os.Rename(f.path("a"), f.path("b")))
	f.stop()
	f.start()
	if after := f.stat("b"); after.Ino != before.Ino || after.Mtim != before.Mtim {
		t.Errorf("%+v became %+v", before, after)
	}
}

func TestEveryChangeMovesCtime(t *testing.T) {
	f := newFixture(t, roomy)
	file := f.open("f")
	for name, change := range map[string]func() error{
		"write":     func() error { _, err := file.WriteAt([]byte("x"), 0); return err },
		"truncate":  func() error { return file.Truncate(100) },
		"O_TRUNC":   func() error { return f.write("f", 0) },
		"fallocate": func() error { return unix.Fallocate(fd(file), 0, 0, 1<<16) },
		"chmod":     func() error { return file.Chmod(0o600) },
		"utimes":    func() error { return unix.UtimesNano(f.path("f"), make([]unix.Timespec, 2)) },
		"link":      func() error { return os.Link(f.path("f"), f.path("g")) },
		"xattr":     func() error { return unix.Fsetxattr(fd(file), "user.a", nil, 0) },
	} {
		before := f.stat("f").Ctim
		f.awaitTick(before)
		f.must(change())
		var behind unix.Stat_t
		f.must(unix.Stat(f.behind("f"), &behind))
		if after := f.stat("f"); after.Ctim == before || after.Ctim != behind.Ctim || after.Mtim != behind.Mtim {
			t.Errorf("%s: ctime went from %v to %v, and is %v on the backing file", name, before, after.Ctim, behind.Ctim)
		}
	}
}

// awaitTick waits until the volume's clock, which may be coarse, has passed a time.
func (f *fixture) awaitTick(past unix.Timespec) {
	for now := past; now.Nano() <= past.Nano(); now = f.stat(".").Ctim {
		f.must(unix.UtimesNano(f.path("."), nil))
	}
}

func TestListingSurvivesChanges(t *testing.T) {
	f := newFixture(t, roomy)
	const files = 600
	for i := range files {
		f.must(f.write(fmt.Sprint(i), 0))
	}
	directory, err := os.Open(f.path("."))
	f.must(err)
	defer directory.Close()
	seen := 0
	for ; ; seen++ {
		names, err := directory.Readdirnames(1)
		if err == io.EOF {
			break
		}
		f.must(err)
		f.must(os.Rename(f.path(names[0]), f.path(names[0]+"+")))
	}
	if seen != files {
		t.Errorf("listed %d files of %d", seen, files)
	}
}
