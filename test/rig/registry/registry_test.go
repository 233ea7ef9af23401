package registry_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

func TestPrivateRegistryServesATarballToItsUserOnly(t *testing.T) {
	path := filepath.Join(t.TempDir(), "root.tar")
	if err := os.WriteFile(path, registry.Tar(t, map[string]string{"bin/sh": "shell"}), 0o600); err != nil {
		t.Fatal(err)
	}
	pushed := registry.StartPrivate(t, "ada", "right").PushTarball(t, "team/tools:1", path, "A=1")
	ref, err := name.ParseReference(pushed.Ref)
	if err != nil {
		t.Fatal(err)
	}
	for _, stranger := range []authn.Authenticator{authn.Anonymous, &authn.Basic{Username: "ada", Password: "wrong"}} {
		if _, err := remote.Image(ref, remote.WithAuth(stranger)); err == nil {
			t.Errorf("%+v could pull", stranger)
		}
	}
	image, err := remote.Image(ref, remote.WithAuth(&authn.Basic{Username: "ada", Password: "right"}))
	if err != nil {
		t.Fatal(err)
	}
	if err := validate.Image(image); err != nil {
		t.Error(err)
	}
	if digest, err := image.Digest(); err != nil || digest.String() != pushed.Digest {
		t.Errorf("digest = %v, %v; want %s", digest, err, pushed.Digest)
	}
	if config, err := image.ConfigFile(); err != nil || !slices.Equal(config.Config.Env, []string{"A=1"}) {
		t.Errorf("config = %+v, %v; want A=1", config, err)
	}
}
