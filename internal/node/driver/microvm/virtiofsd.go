package microvm

import (
	"errors"
	"net"
	"os"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/node/driver/microvm/jail"
)

// sharePath is what a virtiofsd serves, in its jail.
const sharePath = "/share"

// virtiofsd is one of the two programs of that name: the one that came with QEMU
// until 7.2, or its successor.
type virtiofsd struct {
	path     string
	fromQEMU bool
}

func findVirtiofsd() (virtiofsd, error) {
	if path := firstProgram("/usr/libexec/virtiofsd", "/usr/lib/virtiofsd"); path != "" {
		return virtiofsd{path: path}, nil
	}
	if path := firstProgram("/usr/lib/qemu/virtiofsd"); path != "" {
		return virtiofsd{path: path, fromQEMU: true}, nil
	}
	return virtiofsd{}, errors.New("the mechanism microvm can't find virtiofsd; install the package virtiofsd, or qemu-system-common on Debian 12 and Ubuntu 22.04")
}

// argv leaves the namespaces to the jail. The program adds a chroot and a syscall filter.
func (v virtiofsd) argv(cache string) []string {
	common := []string{v.path, "--fd=3", "--rlimit-nofile=0"}
	if v.fromQEMU {
		return append(common, "-o", "source="+sharePath+",sandbox=chroot,log_level=err,cache="+cache)
	}
	return append(common, "--shared-dir="+sharePath, "--sandbox=chroot", "--log-level=error", "--inode-file-handles=never", "--cache="+cache)
}

func (m *machine) shareImage() (*os.File, error) {
	j := m.driver.jailAs(virtiofsdID)
	j.Show(sharePath, m.Root.Path)
	for _, path := range m.Root.Binds {
		j.Show(sharePath+path, path)
	}
	return m.share(j, "always")
}

// The guest drops its cache of the workspace before each command.
func (m *machine) shareWorkspace() (*os.File, error) {
	j := m.driver.jailAs(virtiofsdID)
	workspace, err := m.Workspace.Export()
	j.Attach(sharePath, workspace, err)
	return m.share(j, "auto")
}

// share starts a virtiofsd, and returns the one connection that it will ever have.
func (m *machine) share(j *jail.Jail, cache string) (connection *os.File, err error) {
	if user := m.driver.User; user != 0 {
		j.IDs = append(j.IDs, syscall.SysProcIDMap{ContainerID: user, HostID: user, Size: 1})
	}
	listener, connection, err := m.connectedListener()
	if err := m.start(j, err, m.driver.virtiofsd.argv(cache), listener); err != nil {
		connection.Close()
		return nil, err
	}
	return connection, nil
}

// connectedListener returns a listening socket that has lost its name, and a
// connection that waits for it.
func (m *machine) connectedListener() (listening, connection *os.File, err error) {
	listener, done, err := m.Listen("virtiofsd")
	if err != nil {
		return nil, nil, err
	}
	defer done()
	conn, err := net.DialUnix("unix", nil, listener.Addr().(*net.UnixAddr))
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	listening, listenErr := listener.File()
	connection, err = conn.File()
	return listening, connection, errors.Join(listenErr, err)
}
