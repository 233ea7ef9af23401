package sandbox

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

// assertRejected checks for [ErrRejected] with the given words, or for success if there are none.
func assertRejected(t *testing.T, err error, words string) {
	t.Helper()
	if words == "" && err != nil || words != "" && (!errors.Is(err, ErrRejected) || !strings.Contains(err.Error(), words)) {
		t.Errorf("got the error %v, want %q", err, words)
	}
}

// By reflection, so that a new limit can't go unchecked.
func TestEveryLimitHasAFloorAndACeiling(t *testing.T) {
	for field := range reflect.TypeFor[Limits]().Fields() {
		of := func(limits *Limits) reflect.Value { return reflect.ValueOf(limits).Elem().FieldByIndex(field.Index) }
		limits, ceilings := floors, HardCeilings()
		least, most, refusal := of(&limits).Int(), of(&ceilings).Int(), field.Tag.Get("yaml")+" is "
		for _, value := range []int64{least, most} {
			of(&limits).SetInt(value)
			assertRejected(t, limits.CheckRange(ceilings), "")
		}
		for _, value := range []int64{-1, 0, least - 1, most + 1} {
			of(&limits).SetInt(value)
			assertRejected(t, limits.Validate(ceilings), refusal)
		}
	}
}

func TestTemporaryIsAtMostHalfOfMemory(t *testing.T) {
	limits := floors
	limits.TemporaryBytes = limits.MemoryBytes / 2
	assertRejected(t, limits.Validate(HardCeilings()), "")
	limits.TemporaryBytes++
	assertRejected(t, limits.Validate(HardCeilings()), "at most half of memory_bytes (16MiB)")
}

func TestCapacityRefusesZero(t *testing.T) {
	valid := Capacity{Sandboxes: 1, MemoryOvercommit: 1, TaskOvercommit: 1, DiskOvercommit: 1, FreeDiskBytes: 16 << 20}
	assertRejected(t, valid.Validate(), "")
	for field := range reflect.TypeFor[Capacity]().Fields() {
		capacity := valid
		reflect.ValueOf(&capacity).Elem().FieldByIndex(field.Index).SetZero()
		assertRejected(t, capacity.Validate(), field.Tag.Get("yaml")+" is 0")
	}
}
