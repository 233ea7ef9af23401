package plane

import (
	"cmp"
	"context"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/artifact/fsstore"
)

func (p *Plane) openArtifactStore(context.Context) (artifact.Store, error) {
	return fsstore.Open(cmp.Or(p.config.Settings.Artifacts.Directory, p.config.Data.Artifacts()))
}
