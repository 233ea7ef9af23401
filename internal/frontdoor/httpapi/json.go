package httpapi

import (
	"io"

	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
)

func writeJSON(w io.Writer, value any) error { return jsonform.Write(w, value) }
func readJSON(body []byte, into any) error   { return jsonform.Read(body, into) }
func unlessText(data []byte) []byte          { return jsonform.UnlessText(data) }
func nullIfEmpty[T ~string](text T) *T       { return jsonform.NullIfEmpty(text) }
