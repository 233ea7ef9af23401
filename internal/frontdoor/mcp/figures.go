package mcp

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/glovebox-sh/glovebox/client"
)

// showFigures adds a cell's images to its result, for as long as they fit together.
// The rest stay artifacts, which the result names.
func showFigures(ctx context.Context, c *client.Client, r *result) {
	var figures []client.ArtifactRef
	_ = json.Unmarshal(r.fields["images"], &figures) // Anything else has none.
	room := int64(maxImageBytes)
	for _, figure := range figures {
		if figure.SizeBytes > room {
			r.notes = append(r.notes, fmt.Sprintf("The image %s is not shown here: a result holds %d KiB of them; to see it, draw it smaller, or alone.", figure.ID, maxImageBytes>>10))
		} else if image, err := readImage(ctx, c, figure.ID); err != nil {
			r.notes = append(r.notes, fmt.Sprintf("The image %s is not shown here: %v.", figure.ID, err))
		} else {
			r.images, room = append(r.images, image), room-figure.SizeBytes
		}
	}
}
