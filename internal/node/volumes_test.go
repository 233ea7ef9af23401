package node

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func specOnVolume() sandbox.Spec {
	spec := newSpec()
	spec.VolumeID = "volume"
	return spec
}

func (f *fixture) deleteVolume() error { return f.node.DeleteVolume(f.Context(), "volume") }

func TestVolumeWaitsForAHolderThatIsEnding(t *testing.T) {
	b := newFixture(t).provision(specOnVolume())
	removing, remove := b.stall("Remove")
	destroyed := inBackground(b.destroy)
	<-removing
	b.hook("Create", func(context.Context) error {
		if !b.machine.now().removed {
			t.Error("two machines have the volume")
		}
		return nil
	})
	next := specOnVolume()
	started := inBackground(func() error { return b.tryProvision(next) })
	b.eventually("the next sandbox is admitted", func() bool {
		ids, _ := b.node.Sandboxes(t.Context())
		return len(ids) == 1
	})
	// It holds the volume already, though it can't open it yet.
	b.wantError(b.tryProvision(specOnVolume()), sandbox.ErrConflict)
	b.wantError(b.deleteVolume(), sandbox.ErrConflict)
	remove()
	b.must(<-destroyed)
	b.must(<-started)
	b.wantError(b.deleteVolume(), sandbox.ErrConflict)
}

func TestWaitsForAVolumeAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.fail("Boot", errHost)
		f.fail("Remove", errHost)
		f.wantError(f.tryProvision(specOnVolume()), sandbox.ErrUnavailable)
		f.wantError(f.tryProvision(specOnVolume()), sandbox.ErrUnavailable)
		f.wantError(f.deleteVolume(), sandbox.ErrUnavailable)
		if got := len(f.created()); got != 1 {
			t.Errorf("%d machines were made", got)
		}

		time.Sleep(time.Second)
		deleted := inBackground(f.deleteVolume)
		synctest.Wait()
		f.fail("Remove", nil)
		f.must(<-deleted)
		synctest.Wait()
		if len(f.node.volumeHolders)+len(f.node.volumeLocks) > 0 {
			t.Errorf("the node still has %v and %v", f.node.volumeHolders, f.node.volumeLocks)
		}
	})
}

func TestProvisionWaitsForADeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.fail("Boot", errHost)
		deleting, resume := f.stall("DeleteVolume")
		deleted := inBackground(f.deleteVolume)
		<-deleting
		started := inBackground(func() error { return f.tryProvision(specOnVolume()) })
		synctest.Wait()
		during := len(f.created())
		resume()
		f.must(<-deleted)
		f.wantError(<-started, sandbox.ErrUnavailable)
		if after := len(f.created()); during != 0 || after != 1 {
			t.Errorf("%d machines were made during the deletion, and %d by its end", during, after)
		}
	})
}

func TestFailedStartDeletesOnlyAVolumeThatItMade(t *testing.T) {
	for _, reused := range []bool{false, true} {
		f, deleted := newFixture(t), false
		f.reusesVolumes = reused
		f.hook("DeleteVolume", func(context.Context) error { deleted = true; return nil })
		f.fail("Boot", errHost)
		f.wantError(f.tryProvision(specOnVolume()), sandbox.ErrUnavailable)
		if deleted == reused {
			t.Errorf("reused: %t, deleted: %t", reused, deleted)
		}
	}
}
