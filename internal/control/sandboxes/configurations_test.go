package sandboxes

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func (f *fixture) apply(c *catalog.Catalog, text string) {
	_, err := c.Apply(f.ctx, auth.Operator("acme"), catalog.File{Name: "f", Text: []byte(text)}, false)
	f.must(err)
}

func TestConfigurations(t *testing.T) {
	suite(t, map[string]func(*fixture){
		"a deleted stand-in for a built-in leaves its own timeouts": func(f *fixture) {
			c := f.config.Catalog.(*catalog.Catalog)
			f.apply(c, "{kind: Configuration, name: default, class: default, policy: default, idle_timeout: 50m, maximum_lifetime: 55m}")
			box := f.new(Request{})
			f.must(c.DeleteConfiguration(f.ctx, auth.Operator("acme"), "default", nil))
			if record := f.record(box.ID); record.IdleTimeout != 50*time.Minute || record.MaximumLifetime != 55*time.Minute {
				f.Errorf("they are %s and %s", record.IdleTimeout, record.MaximumLifetime)
			}
		},
		"a workspace doesn't draw a class out of its pool": func(f *fixture) {
			settings := config.Default()
			settings.Mechanism, settings.Nodes = sandbox.Fake, slices.Grow(settings.Nodes, 2)[:2]
			settings.Nodes[0].Pool, settings.Nodes[1].Pool, f.config.Nodes[1].Pools = "default", "secure", []string{"secure"}
			c, err := catalog.Open(f.ctx, f.db, settings, hostImage{})
			f.must(err)
			f.apply(c, "{kind: Class, name: s, workspace: dedicated, node_pool: secure}\n---\n{kind: Configuration, name: s, class: s, policy: default}")
			first := f.new(Request{ConversationID: "c", ConfigurationID: "s"})
			_, err = f.endIf(f.ctx, first.Record, because(EndIdle))
			f.must(err)
			if _, _, err := f.Create(f.ctx, ann, idempotency.Once(), Request{ConversationID: "c", ConfigurationID: "assistant"}); !errors.Is(err, fault.Conflict) {
				f.Errorf("a class of another pool gave %v", err)
			}
			if next := f.new(Request{ConversationID: "c"}); next.VolumeID != first.VolumeID {
				f.Error("the refusal lost the workspace")
			}
		},
		"a conversation remembers past its sandbox's record": func(f *fixture) {
			_, err := f.endIf(f.ctx, f.new(Request{ConversationID: "c", ConfigurationID: "assistant"}).Record, because(EndIdle))
			f.must(err)
			_, err = f.db.PurgeSandboxes(f.ctx, store.Now().Add(time.Hour))
			f.must(err)
			if box, err := f.Locate(f.ctx, ann, Address{ConversationID: "c"}); err != nil || box.Snapshot.ConfigurationID != "assistant" {
				f.Errorf("got %q, %v", box.Snapshot.ConfigurationID, err)
			}
		},
	})
}
