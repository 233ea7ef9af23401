//go:build linux

package sandboxes

import (
	"slices"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestTerms(t *testing.T) {
	suite(t, map[string]func(*fixture){
		"nobody starts a sandbox without its variables": func(f *fixture) {
			var meanwhile error
			f.onEachNode(func(node *flakyNode) {
				node.provision = func(through func() error) error {
					node.provision = nil
					starting, err := f.List(f.ctx, ann, nil, store.Page{Limit: 1})
					f.must(err)
					_, meanwhile = f.reach(f.ctx, ann, Address{SandboxID: starting[0].ID})
					return through()
				}
			})
			f.new(Request{Terms: Terms{Environment: map[string]string{"A": "b"}}})
			f.fails(meanwhile, sandbox.ErrUnavailable)
		},
		"a timeout that has passed can't be moved": func(f *fixture) {
			box := f.new(Request{Terms: Terms{Timeout: time.Hour}})
			address := Address{SandboxID: box.ID}
			_, err := f.SetTimeout(f.ctx, ann, address, 0)
			f.must(err)
			_, err = f.ExtendTimeout(f.ctx, ann, address, time.Hour)
			f.fails(err, codeGone)
		},
		"the holder of a token reaches only its sandbox": func(f *fixture) {
			own, other := f.new(Request{}), f.new(Request{})
			holder := auth.Principal{Tenant: ann.Tenant, Owner: ann.Owner, SandboxID: own.ID}
			_, err := f.Live(f.ctx, holder, own.ID)
			f.must(err)
			_, err = f.Live(f.ctx, holder, other.ID)
			f.fails(err, fault.NotFound)
		},
		"a search goes either way, by any filter": func(f *fixture) {
			labels := map[string]string{"a": "1", "b": "2"}
			first, second := f.new(Request{Labels: labels}), f.new(Request{Labels: labels, ConfigurationID: "interactive"})
			third := f.new(Request{Labels: labels})
			for _, test := range []struct {
				filter store.SandboxFilter
				after  string
				want   []Sandbox
			}{
				{store.SandboxFilter{NewestFirst: true}, "", []Sandbox{third, second}},
				{store.SandboxFilter{NewestFirst: true, Labels: labels}, second.ID, []Sandbox{first}},
				{store.SandboxFilter{Labels: labels, ConfigurationID: "default"}, "", []Sandbox{first, third}},
				{store.SandboxFilter{Labels: labels, CreatedSince: second.CreatedAt}, "", []Sandbox{second, third}},
				{store.SandboxFilter{ConfigurationID: "default", CreatedSince: second.CreatedAt}, "", []Sandbox{third}},
			} {
				got, err := f.Search(f.ctx, ann, test.filter, store.Page{After: test.after, Limit: 2})
				if f.must(err); !slices.EqualFunc(got, test.want, func(a, b Sandbox) bool { return a.ID == b.ID }) {
					f.Errorf("%+v gives %d sandboxes, or the wrong ones", test.filter, len(got))
				}
			}
		},
	})
}
