package images

import (
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func TestABlobHasOneSize(t *testing.T) {
	blob := func(digit string, size int64) v1.Descriptor {
		return v1.Descriptor{Digest: v1.Hash{Algorithm: "sha256", Hex: strings.Repeat(digit, 64)}, Size: size}
	}
	for second, valid := range map[int64]bool{100: true, 0: false} {
		m := manifest{SchemaVersion: 2, Config: blob("c", 1), Layers: []v1.Descriptor{blob("a", 100), blob("a", second)}}
		if err := m.validate(); (err == nil) != valid {
			t.Errorf("a layer of 100 bytes, named again with %d: %v", second, err)
		}
	}
}
