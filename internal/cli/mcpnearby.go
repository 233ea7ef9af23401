package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/datadir"
)

// privateSubjects are the commands that also reach private servers, where no server is named.
var privateSubjects = []string{"approval", "artifact"}

// connectNearby returns a client of the private servers that are running in a data
// directory. For the default directory it includes the default server, and is nil
// if that would be all.
func connectNearby(ctx context.Context, dataDir string) (*client.Client, error) {
	directory := dataDir
	if directory == "" {
		if directory, _ = datadir.Default(); directory == "" {
			return nil, nil
		}
	}
	var servers nearby
	for _, socket := range socketsIn(directory, privateDirectory+"/*/") {
		if answers(ctx, socket) {
			servers = append(servers, socketTransport(socket))
		}
	}
	switch {
	case len(servers) == 0 && dataDir == "":
		return nil, nil
	case len(servers) == 0:
		return nil, fmt.Errorf("no `glovebox mcp` of yours is running on the data directory %q; start its client again, or name a server with --server", dataDir)
	case dataDir == "":
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", config.DefaultListen); err == nil {
			conn.Close()
			servers = append(servers, http.DefaultTransport)
		}
	}
	return client.New("http://"+config.DefaultListen, client.WithAPIKey(os.Getenv(keyVariable)), client.WithHTTPClient(&http.Client{Transport: servers}))
}

// nearby makes several servers look like one. What has an id is on the first that
// knows it, and a list runs through them all.
type nearby []http.RoundTripper

// RoundTrip implements [http.RoundTripper].
func (n nearby) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet && slices.Contains(privateSubjects, strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/v1/"), "s")) {
		return n.page(r)
	}
	// A body that can be read only once goes where it would have gone without private servers.
	for i := 0; i < len(n)-1 && r.GetBody != nil; i++ {
		attempt := r.Clone(r.Context())
		attempt.Body, _ = r.GetBody() // It is memory.
		response, err := n[i].RoundTrip(attempt)
		if err != nil || response.StatusCode != http.StatusNotFound {
			return response, err
		}
		response.Body.Close()
	}
	return n[len(n)-1].RoundTrip(r)
}

// page puts a server's number before each of its cursors.
func (n nearby) page(r *http.Request) (*http.Response, error) {
	r, query := r.Clone(r.Context()), r.URL.Query()
	number, cursor, _ := strings.Cut(query.Get("cursor"), ":")
	i, _ := strconv.Atoi(number) // The first page has none.
	if query.Set("cursor", cursor); cursor == "" {
		query.Del("cursor")
	}
	r.URL.RawQuery = query.Encode()
	response, err := n[i].RoundTrip(r)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	var page struct {
		Items      json.RawMessage `json:"items"`
		NextCursor string          `json:"next_cursor"`
	}
	if err := json.NewDecoder(response.Body).Decode(&page); err != nil {
		return nil, err
	}
	if page.NextCursor == "" {
		i++
	}
	if i < len(n) {
		page.NextCursor = fmt.Sprintf("%d:%s", i, page.NextCursor)
	}
	body, err := json.Marshal(page)
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(bytes.NewReader(body))}, err
}
