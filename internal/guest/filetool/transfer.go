package filetool

import (
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

// openRegular opens no FIFO or device, which might never end.
func openRegular(name string) (*os.File, os.FileInfo, error) {
	// Look first, since merely opening a FIFO wakes its writer.
	if info, err := os.Stat(name); errors.Is(err, unix.ENOTDIR) {
		return nil, nil, filewire.NotFound
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, nil, filewire.NotRegular
	}
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, nil, filewire.NotRegular
	}
	return file, info, nil
}

func read(c *control, name string, most int64) error {
	file, info, err := openRegular(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if info.Size() > most {
		return filewire.TooLarge
	}
	// A file that grows is cut at its present size. Those in /proc have none.
	content := io.Reader(file)
	if info.Size() > 0 {
		content = io.LimitReader(file, info.Size())
	}
	for buffer := make([]byte, filewire.MaxData); ; {
		count, err := io.ReadFull(content, buffer)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		if most -= int64(count); most < 0 {
			return filewire.TooLarge
		}
		if err := c.send(filewire.Message{Data: buffer[:count]}); err != nil {
			return err
		}
	}
}

func write(c *control, name, id string) error {
	name, err := followLinks(name)
	if err != nil {
		return err
	}
	mode := os.FileMode(0o644)
	if old, err := os.Stat(name); err == nil && !old.Mode().IsRegular() {
		return filewire.NotRegular
	} else if err == nil {
		mode = old.Mode().Perm()
	}
	return stage(name, id, func(staged string) error {
		return createFile(staged, mode, func(file *os.File) error {
			for {
				message, err := c.receive()
				if err != nil {
					return errAbandoned
				}
				if _, err := file.Write(message.Data); err != nil || message.Done {
					return err
				}
			}
		})
	})
}

func createFile(name string, mode os.FileMode, fill func(*os.File) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Chmod(mode), file.Close())
}

// maxLinks is Linux's own limit.
const maxLinks = 40

// followLinks returns the name that opening name would create or change. It cleans
// nothing, as ".." after a link is for the kernel to resolve.
func followLinks(name string) (string, error) {
	for range maxLinks {
		target, err := os.Readlink(name)
		if err != nil {
			return name, nil //nolint:nilerr // It is no link.
		}
		if !path.IsAbs(target) {
			target = parentOf(name) + "/" + target
		}
		name = target
	}
	return "", filewire.LinkLoop
}
