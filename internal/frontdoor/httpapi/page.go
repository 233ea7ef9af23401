package httpapi

import (
	"encoding/base64"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Paging is the parameters of every list. The library reads an embedded struct
// only if it is exported.
type Paging struct {
	Cursor string `query:"cursor" maxLength:"1024" doc:"The next_cursor of the page before."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

// list is the body of every list.
type list[T any] struct {
	Items      []T     `json:"items" nullable:"false"`
	NextCursor *string `json:"next_cursor" doc:"Null on the last page."`
}

// paginate answers with a page of the records that fetch returns, in the order of their keys.
func paginate[R, T any](p Paging, fetch func(store.Page) ([]R, error), key func(R) string, present func(R) T) (*reply[list[T]], error) {
	after, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil || fault.CheckText("cursor", string(after), len(after)) != nil {
		return nil, errBadCursor()
	}
	// One more says whether there is a next page.
	records, err := fetch(store.Page{After: string(after), Limit: p.Limit + 1})
	if err != nil {
		return nil, err
	}
	var page list[T]
	if len(records) > p.Limit {
		records = records[:p.Limit]
		page.NextCursor = new(base64.RawURLEncoding.EncodeToString([]byte(key(records[p.Limit-1]))))
	}
	for _, record := range records {
		page.Items = append(page.Items, present(record))
	}
	return replyWith(page, nil)
}

func errBadCursor() error {
	return fault.Field("cursor", "is not one that this list gave out; pass a next_cursor as it came")
}
