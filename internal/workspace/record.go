//go:build linux

package workspace

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// The record is one file: a header, then a ring of entries, all little-endian.
const (
	recordName    = "provenance"
	recordVersion = "glovebox-prov-1\n"
	recordSlots   = 8192
)

var (
	headerBytes = int64(binary.Size(recordHeader{}))
	slotBytes   = int64(binary.Size(portWrite{}))
)

// RecordBytes returns the room that a workspace takes in its state directory.
func RecordBytes() int64 { return headerBytes + recordSlots*slotBytes }

type recordHeader struct {
	Version [len(recordVersion)]byte
	// Writes counts the slots ever filled.
	Writes uint64
	// CompleteFrom is the ctime from which no write has been forgotten.
	CompleteFrom int64
}

// A portWrite is a file as the port left it. The zero value is an empty slot.
type portWrite struct {
	Stamp  stamp
	Digest digest
	// Path is the digest of the resolved path.
	Path   digest
	ByTool bool
}

// A record remembers the latest files that the port wrote. Its room is allotted
// when it is created, so it works on a full volume.
//
// An entry is only a claim, which Provenance checks against the file. So an
// entry that is lost, torn or stale can deny trust and never grant it, and the
// record needs neither checksums nor syncs.
type record struct {
	file    *os.File
	header  recordHeader
	slots   []portWrite
	byInode map[uint64]int
}

// openRecord starts afresh if the record is missing, cut short or of another version.
func openRecord(state *os.File) (*record, error) {
	file, err := openBeneath(state, recordName, unix.O_RDWR|unix.O_CREAT)
	if err != nil {
		return nil, err
	}
	r := &record{file: file, byInode: map[uint64]int{}}
	if !r.load() {
		if err := r.reset(state); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return r, nil
}

func (r *record) load() bool {
	content := bufio.NewReader(io.NewSectionReader(r.file, 0, RecordBytes()))
	if binary.Read(content, binary.LittleEndian, &r.header) != nil || string(r.header.Version[:]) != recordVersion {
		return false
	}
	slots := make([]portWrite, min(r.header.Writes, recordSlots))
	if binary.Read(content, binary.LittleEndian, slots) != nil {
		return false
	}
	r.slots = slots
	for slot, written := range slots {
		r.byInode[written.Stamp.Inode] = slot
	}
	return true
}

func (r *record) reset(state *os.File) error {
	now, err := volumeTime(state)
	if err != nil {
		return err
	}
	r.header = recordHeader{Version: [len(recordVersion)]byte([]byte(recordVersion)), CompleteFrom: now}
	// Some network file systems can't allot room ahead.
	if err := unix.Fallocate(fd(r.file), 0, 0, RecordBytes()); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	return r.store(0, r.header)
}

func (r *record) store(offset int64, value any) error {
	return binary.Write(io.NewOffsetWriter(r.file, offset), binary.LittleEndian, value)
}

// find returns the write that left a file in the given state.
func (r *record) find(current stamp) (portWrite, bool) {
	if slot, ok := r.byInode[current.Inode]; ok && r.slots[slot].Stamp == current {
		return r.slots[slot], true
	}
	return portWrite{}, false
}

// add replaces the entry of the same inode, or else the oldest of a full ring.
func (r *record) add(written portWrite) {
	slot, ok := r.byInode[written.Stamp.Inode]
	if !ok {
		slot = int(r.header.Writes % recordSlots)
		if slot == len(r.slots) {
			r.slots = append(r.slots, portWrite{})
		}
		r.header.Writes++
		r.header.CompleteFrom = max(r.header.CompleteFrom, r.slots[slot].Stamp.ChangedAt+1)
		_ = r.store(0, r.header) // A loss is safe.
	}
	r.set(slot, written)
}

func (r *record) forget(inode uint64) {
	if slot, ok := r.byInode[inode]; ok {
		r.set(slot, portWrite{})
	}
}

func (r *record) set(slot int, written portWrite) {
	delete(r.byInode, r.slots[slot].Stamp.Inode)
	r.slots[slot], r.byInode[written.Stamp.Inode] = written, slot
	_ = r.store(headerBytes+int64(slot)*slotBytes, written) // A loss is safe.
}
