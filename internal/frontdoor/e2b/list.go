package e2b

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

func (d *door) addListRoutes() {
	d.handleAPI("GET /v2/sandboxes", auth.SandboxRead, d.list)
}

// listQuery is what a caller asks of a list.
type listQuery struct {
	// filter's ConfigurationID is a template.
	filter store.SandboxFilter
	page   store.Page
	// onlyPaused asks for what there never is.
	onlyPaused bool
}

func parseListQuery(raw string) (q listQuery, _ error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, fault.Malformed.Errorf("the query can't be read (%.200v); percent-encode its values", err)
	}
	q.filter.NewestFirst, q.page.Limit = true, defaultPageSize
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if name != "state" && len(values[name]) > 1 {
			return q, fault.Field(quoted(name), "is given %d times; give it once", len(values[name]))
		}
		// The SDKs write several states either with commas, or as several parameters.
		if err := q.set(name, strings.Join(values[name], ",")); err != nil {
			return q, err
		}
	}
	return q, nil
}

func (q *listQuery) set(name, value string) (err error) {
	var form string
	var valid bool
	switch name {
	case "metadata":
		q.filter.Labels, valid = parseMetadata(value)
		form = "NAME=VALUE pairs as in a query, each name once"
	case "state":
		states := strings.Split(value, ",")
		q.onlyPaused = value != "" && !slices.Contains(states, "running")
		valid, form = !slices.ContainsFunc(states, func(s string) bool { return s != "running" && s != "paused" && s != "" }), "running or paused"
	case "template":
		q.filter.ConfigurationID, valid = value, true
	case "startedAfter":
		q.filter.CreatedSince, err = time.Parse(time.RFC3339, value)
		valid, form = err == nil, "a time, like 2030-01-02T15:04:05Z"
	case "order":
		q.filter.NewestFirst = value == "desc"
		valid, form = value == "asc" || value == "desc", "asc or desc"
	case "limit":
		q.page.Limit, err = strconv.Atoi(value)
		valid, form = err == nil && q.page.Limit >= 1 && q.page.Limit <= maxPageSize, "a number from 1 to "+strconv.Itoa(maxPageSize)
	case "nextToken":
		q.page.After = value
		valid, form = value == "" || uuid.Validate(value) == nil, "the token of the page before, as it came"
	default:
		return unsupported("listing by "+quoted(name), "filter by metadata, state, template or startedAfter")
	}
	if !valid {
		return fault.Field(name, "is %.200q; give %s", value, form)
	}
	return nil
}

// parseMetadata reads a query, whose names and values the SDKs have percent-encoded once more.
func parseMetadata(text string) (labels map[string]string, valid bool) {
	pairs, err := url.ParseQuery(text)
	labels = map[string]string{}
	for encoded, values := range pairs {
		name, nameErr := url.PathUnescape(encoded)
		value, valueErr := url.PathUnescape(values[0])
		if _, repeated := labels[name]; repeated || len(values) > 1 || cmp.Or(nameErr, valueErr) != nil {
			return nil, false
		}
		labels[name] = value
	}
	return labels, err == nil
}

func (d *door) list(c *call) error {
	q, err := parseListQuery(c.Request.URL.RawQuery)
	if err == nil && q.filter.ConfigurationID != "" {
		q.filter.ConfigurationID, err = d.configurationOf(c, q.filter.ConfigurationID)
	}
	if err != nil {
		return err
	} else if q.onlyPaused {
		return c.respond(http.StatusOK, []details{})
	}
	// One more says whether there is a next page.
	found, err := d.Sandboxes.Search(c, c.Caller, q.filter, store.Page{After: q.page.After, Limit: q.page.Limit + 1})
	if err != nil {
		return inTheirWords(err)
	}
	if len(found) > q.page.Limit {
		found = found[:q.page.Limit]
		c.Writer.Header().Set("X-Next-Token", found[len(found)-1].ID)
	}
	page := make([]details, len(found))
	for i, box := range found {
		page[i] = present(box)
	}
	return c.respond(http.StatusOK, page)
}
