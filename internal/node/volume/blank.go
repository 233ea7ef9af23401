package volume

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// What blanks may keep. One for the default quota takes under a megabyte.
const (
	maxBlanks     = 8
	maxBlankBytes = 4 << 20
)

// blanks keeps what mkfs wrote for the latest quotas, so that it need not run for each volume.
type blanks struct {
	mu      sync.Mutex
	byQuota map[Quota]*blank
}

// A blank is a file system that has never been mounted.
type blank struct {
	size int64
	// data is all but its holes, by offset.
	data map[int64][]byte
}

// fill writes a file system to an empty file. Unless it has one for the quota, format does that.
func (b *blanks) fill(file *os.File, quota Quota, format func() error) error {
	b.mu.Lock()
	known := b.byQuota[quota]
	b.mu.Unlock()
	if known != nil {
		return known.writeTo(file)
	}
	if err := format(); err != nil {
		return err
	}
	made, err := readBlank(file)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byQuota == nil || len(b.byQuota) == maxBlanks {
		b.byQuota = map[Quota]*blank{}
	}
	b.byQuota[quota] = made
	return err
}

// readBlank returns nil for one that is too large to keep.
func readBlank(file *os.File) (*blank, error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	made := &blank{size: size, data: map[int64][]byte{}}
	for end, room := int64(0), int64(maxBlankBytes); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return made, nil
		} else if err != nil {
			return nil, err
		}
		if end, err = file.Seek(start, unix.SEEK_HOLE); err != nil {
			return nil, err
		}
		if room -= end - start; room < 0 {
			return nil, nil
		}
		made.data[start] = make([]byte, end-start)
		if _, err := file.ReadAt(made.data[start], start); err != nil {
			return nil, err
		}
	}
}

func (b *blank) writeTo(file *os.File) error {
	for offset, data := range b.data {
		if _, err := file.WriteAt(data, offset); err != nil {
			return err
		}
	}
	return file.Truncate(b.size)
}
