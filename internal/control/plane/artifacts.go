package plane

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/artifact"
)

func (p *Plane) openArtifactStore(context.Context) (artifact.Store, error) { return nil, nil }
