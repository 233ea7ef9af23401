package kernel

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/cavaliergopher/cpio"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// modules are those that a guest needs, in an order in which they load.
var modules = []string{"virtio_ring", "virtio", "virtio_mmio", "virtio_console", "fuse", "virtiofs"}

// maxFileBytes is several times the size of any kernel.
const maxFileBytes = 128 << 20

// contents is what we take from a kernel package.
type contents struct {
	version string
	image   []byte
	// builtIn is the kernel's list of the modules that have no file.
	builtIn []byte
	// modules holds files by their module's name. A file may be compressed, as its own name says.
	modules map[string]member
}

func readContents(files io.Reader) (*contents, error) {
	c := &contents{modules: map[string]member{}}
	for reader := tar.NewReader(files); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return c, nil
		} else if err != nil {
			return nil, err
		}
		name := path.Base(header.Name)
		version, isImage := strings.CutPrefix(name, "vmlinuz-")
		module, _, isModule := strings.Cut(name, ".ko")
		isModule = isModule && slices.Contains(modules, module)
		if header.Typeflag != tar.TypeReg || !isImage && !isModule && name != "modules.builtin" {
			continue
		}
		if header.Size > maxFileBytes {
			return nil, fmt.Errorf("%.100q is over %s", name, sandbox.Bytes(maxFileBytes))
		}
		content, err := io.ReadAll(reader)
		switch {
		case err != nil:
			return nil, err
		case isImage:
			c.version, c.image = version, content
		case isModule:
			c.modules[module] = member{name, cpio.TypeReg | 0o644, content}
		default:
			c.builtIn = content
		}
	}
}

// initramfs checks that the kernel will do, and returns the archive of its modules.
func (c *contents) initramfs() ([]byte, error) {
	const fix = "use Debian's linux-image-VERSION-cloud-amd64, on which " + metapackage + " only depends"
	const magicOffset, magic = 0x202, "HdrS"
	if len(c.image) < magicOffset || !bytes.HasPrefix(c.image[magicOffset:], []byte(magic)) {
		return nil, errors.New("the package holds no kernel for x86-64; " + fix)
	}
	members := []member{{name: guestwire.ModulesDirectory, mode: cpio.TypeDir | 0o755}}
	for i, module := range modules {
		if file, ok := c.modules[module]; ok {
			file.name = fmt.Sprintf("%s/%02d-%s", guestwire.ModulesDirectory, i, file.name)
			members = append(members, file)
		} else if !bytes.Contains(c.builtIn, []byte("/"+module+".ko\n")) {
			return nil, fmt.Errorf("the package's kernel lacks the module %s; %s", module, fix)
		}
	}
	return archive(members...)
}
