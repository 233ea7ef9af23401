//go:build linux

package client_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

func (w *world) testCatalog(t *testing.T) {
	ctx := t.Context()
	file := []byte("kind: Class\nname: small\n---\nkind: Policy\nname: strict\n")
	equal(t, "a dry run's outcome", must(w.Apply(ctx, file, client.ApplyOptions{DryRun: true}))(t)[1].Outcome, "created")
	fails(t, errorOf(w.GetClass(ctx, "small")), client.ErrNotFound)
	equal(t, "the revision applied", must(w.Apply(ctx, file, client.ApplyOptions{}))(t)[0].Revision, 1)
	if _, err := w.Apply(ctx, []byte("kind: Class\ntitle: x\n"), client.ApplyOptions{FileName: "a.yaml"}); err == nil || !strings.HasPrefix(err.Error(), "a.yaml:2: ") {
		t.Errorf("the mistake is told as %v", err)
	}

	class := must(w.PublishClass(ctx, &client.Class{Name: "small", Workspace: "dedicated", Limits: client.Limits{MemoryBytes: 1 << 30, PIDsMax: 99}}))(t)
	equal(t, "the class", []int64{class.Revision, class.Limits.MemoryBytes, class.Limits.PIDsMax}, []int64{2, 1 << 30, 99})
	policy := must(w.PublishPolicy(ctx, &client.Policy{Name: "strict", Environment: client.EnvironmentRules{AllowCaller: new(false)}, Output: client.OutputRules{MaximumBytes: 999}}))(t)
	equal(t, "the policy", []any{*policy.Environment.AllowCaller, policy.Output.MaximumBytes}, []any{false, 999})
	// What is read and published again is unchanged, so the types lose nothing.
	equal(t, "the class's revision", must(w.PublishClass(ctx, must(w.GetClass(ctx, "small"))(t)))(t).Revision, 2)
	equal(t, "the policy's revision", must(w.PublishPolicy(ctx, must(w.GetPolicy(ctx, "strict@2"))(t)))(t).Revision, 2)
	equal(t, "the classes", each(t, w.Classes(ctx, "small"), func(c *client.Class) string { return fmt.Sprint(c.Revision) }), []string{"1", "2"})
	equal(t, "the policies", each(t, w.Policies(ctx, "strict"), func(p *client.Policy) string { return fmt.Sprint(p.Revision) }), []string{"1", "2"})

	first := must(w.CreateConfiguration(ctx, &client.Configuration{ID: "mine", Class: "small", Policy: "strict@1"}))(t)
	edited := must(w.GetConfiguration(ctx, "mine"))(t)
	edited.IdleTimeout = 48 * time.Hour
	edited = must(w.UpdateConfiguration(ctx, edited))(t)
	equal(t, "the configuration", []any{edited.Class, edited.IdleTimeout}, []any{"small@2", 48 * time.Hour})
	fails(t, errorOf(w.UpdateConfiguration(ctx, first)), client.ErrPreconditionFailed)
	fails(t, errorOf(w.UpdateConfiguration(ctx, &client.Configuration{ID: "mine", Class: "small", Policy: "strict"})), client.ErrPreconditionRequired)
	equal(t, "whether it is listed", slices.Contains(each(t, w.Configurations(ctx), func(c *client.Configuration) string { return c.ID }), "mine"), true)

	fails(t, w.DeleteClass(ctx, "small"), client.ErrConflict)
	fails(t, w.DeleteConfiguration(ctx, "mine", first.ETag), client.ErrPreconditionFailed)
	succeed(t, w.DeleteConfiguration(ctx, "mine", edited.ETag))
	succeed(t, w.DeleteClass(ctx, "small"))
	succeed(t, w.DeletePolicy(ctx, "strict"))
	fails(t, errorOf(w.GetPolicy(ctx, "strict")), client.ErrNotFound)
}

func (w *world) testImages(t *testing.T) {
	ctx, files := t.Context(), map[string]string{"etc/id": "x"}
	var stages []string
	note := func(progress client.Progress) { stages = append(stages, progress.Stage) }
	reference := w.registry.Push(t, "team/tools:1", registry.Image(t, nil, registry.Layer(t, files))).Ref
	pulled := must(w.PullImage(ctx, reference, note))(t)
	equal(t, "whether a download was reported", slices.Contains(stages, "downloading"), true)
	equal(t, "the digest", must(w.GetImage(ctx, reference))(t).Digest, pulled.Digest)

	stages = nil
	imported := must(w.ImportImage(ctx, "imported", bytes.NewReader(registry.Tar(t, files)), note))(t)
	equal(t, "whether there was progress", len(stages) > 0, true)
	if _, err := w.ImportImage(ctx, "bad", strings.NewReader("not an archive"), nil); err == nil {
		t.Error("text was imported")
	}
	succeed(t, w.DeleteImage(ctx, reference))
	equal(t, "the images", each(t, w.Images(ctx), func(i *client.Image) string { return fmt.Sprint(i.Name, " ", i.Shared) }), []string{imported.Name + " false", "test true"})
}

func (w *world) testKeys(t *testing.T) {
	ctx := t.Context()
	key, secret, err := w.CreateKey(ctx, client.KeySpec{Name: "reader", Scopes: []string{"catalog.read"}, ExpiresAt: time.Now().Add(time.Hour)})
	succeed(t, err)
	if secret == "" || strings.Contains(fmt.Sprintf("%+v %#v", key, key), secret) || !bytes.Contains(key.JSON(), []byte(secret)) {
		t.Errorf("the secret is missing, or prints: %+v", key)
	}
	reader := must(client.New(w.URL(), client.WithTokenSource(func(context.Context) (string, error) { return secret, nil })))(t)
	must(reader.GetConfiguration(ctx, "default"))(t)
	fails(t, errorOf(reader.CreateSandbox(ctx, client.SandboxSpec{})), client.ErrForbidden)
	equal(t, "whether it is listed", slices.Contains(each(t, w.Keys(ctx), func(k *client.Key) string { return k.ID }), key.ID), true)
	succeed(t, w.RevokeKey(ctx, key.ID))
	equal(t, "whether it is revoked", !must(w.GetKey(ctx, key.ID))(t).RevokedAt.IsZero(), true)
	fails(t, errorOf(reader.GetConfiguration(ctx, "default")), client.ErrUnauthenticated)
}
