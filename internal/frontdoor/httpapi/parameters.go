package httpapi

import (
	"net/http"
	"net/url"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// maxIDBytes holds the longest id in a path, which is an image's name.
const maxIDBytes = 512

// checkParameters refuses what the library would pass over in silence.
func checkParameters(r *http.Request, parameters []*huma.Param) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fault.Malformed.Errorf("the query can't be read (%.200v); percent-encode each value", err)
	}
	for _, p := range parameters {
		var values []string
		switch p.In {
		case "path":
			if err := fault.CheckText(p.Name, r.PathValue(p.Name), maxIDBytes); err != nil {
				return err
			}
		case "query":
			values = query[p.Name]
		case "header":
			// Any other may be a list, or empty, by HTTP's own rules.
			if p.Name == idempotencyHeader {
				values = r.Header.Values(p.Name)
			}
		}
		switch empty := len(values) == 1 && values[0] == ""; {
		case len(values) > 1 && p.Schema.Type != huma.TypeArray:
			return fault.Field(p.Name, "is given %d times; give it once", len(values))
		case empty && p.Schema.Type == huma.TypeBoolean:
			return fault.Field(p.Name, "has no value; write %s=true, or leave it out", p.Name)
		case empty && (p.Schema.Type == huma.TypeInteger || p.In == "header"):
			return fault.Field(p.Name, "has no value; give it one, or leave it out")
		}
	}
	return nil
}
