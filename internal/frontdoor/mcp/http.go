package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/client"
)

const (
	// Path is where a server has the [Handler].
	Path = "/mcp"
	// MaxBodyBytes is the most that it should be given.
	MaxBodyBytes = maxMessageBytes

	sessionHeader = "Mcp-Session-Id"
)

var sessionPattern = regexp.MustCompile(`^[a-z2-7]{26}$`)

// Handler is the streamable HTTP transport. A session is only a name for one of its
// caller's conversations, so any replica can serve any request.
type Handler struct {
	api      http.Handler
	stopping context.Context
	// running holds the [context.CancelFunc] of each [requestKey].
	running sync.Map
}

// NewHandler returns a handler that calls the API as whoever calls it. Waits for a
// person end with stopping.
func NewHandler(stopping context.Context, api http.Handler) *Handler {
	return &Handler{api: api, stopping: stopping}
}

// Serve answers a request that the API has authenticated, and whose body it has read.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, body []byte) {
	adapter, named, err := h.adapterFor(r)
	switch {
	case err != nil:
		respond(w, http.StatusBadRequest, refuse(jsonrpc.CodeInvalidRequest, err.Error()))
	case r.Method == http.MethodPost:
		h.post(w, r, adapter, tidy(body))
	case r.Method != http.MethodDelete:
		w.Header().Set("Allow", "POST, DELETE")
		respond(w, http.StatusMethodNotAllowed, refuse(jsonrpc.CodeInvalidRequest, "this server has no stream of its own messages; POST yours"))
	case r.Header.Get(sessionHeader) == "":
		respond(w, http.StatusBadRequest, refuse(jsonrpc.CodeInvalidRequest, "there is no session to end; name it in "+sessionHeader))
	case named:
		w.WriteHeader(http.StatusNoContent)
	default:
		endSession(w, r, adapter)
	}
}

// adapterFor also reports whether the URL names the conversation.
func (h *Handler) adapterFor(r *http.Request) (_ *Adapter, named bool, _ error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, false, fmt.Errorf("the query can't be read (%.200w); escape it as in any URL", err)
	}
	// A misspelt or empty name would otherwise be some other conversation.
	for name, values := range query {
		if name != "conversation" && name != "configuration" || len(values) != 1 || values[0] == "" {
			return nil, false, fmt.Errorf("the query parameter %.80q is unknown, empty or repeated; give conversation=ID, configuration=ID, both or neither", name)
		}
	}
	a := &Adapter{Conversation: query.Get("conversation"), Configuration: query.Get("configuration"), stopping: h.stopping}
	a.Connect = func(context.Context) (*client.Client, error) {
		return client.New("http://localhost", client.WithHTTPClient(&http.Client{Transport: inProcess{h.api, r}}), client.WithRetries(2))
	}
	switch session := r.Header.Get(sessionHeader); {
	case session != "" && !sessionPattern.MatchString(session):
		return nil, false, errors.New(sessionHeader + " is not one that this server gives; initialize again")
	case a.Conversation != "":
		return a, true, nil
	case session != "":
		a.Conversation = "mcp-" + session
	default:
		// The newest protocol has no sessions, and a model needs its files from one call to the next.
		a.Conversation = "mcp:" + cmp.Or(a.Configuration, "default")
	}
	return a, false, nil
}

// A requestKey finds a request for the one that cancels it.
type requestKey struct {
	credential, key, user, session string
	id                             jsonrpc.ID
}

func keyOf(r *http.Request, id jsonrpc.ID) requestKey {
	return requestKey{r.Header.Get(credentialHeader), r.Header.Get(keyHeader), r.Header.Get(userHeader), r.Header.Get(sessionHeader), id}
}

func (h *Handler) post(w http.ResponseWriter, r *http.Request, adapter *Adapter, body []byte) {
	message, refusal := parseMessage(body)
	if refusal != nil {
		respond(w, http.StatusBadRequest, refusal)
		return
	}
	// No stream can be resumed, so hanging up cancels too.
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	switch request, ok := message.(*jsonrpc.Request); {
	case !ok:
	case request.Method == "initialize":
		w.Header().Set(sessionHeader, strings.ToLower(rand.Text()[:26]))
	case r.Header.Get(sessionHeader) == "":
		// Without a session, an id could be that of another client with the same credential.
	case !request.IsCall():
		if cancel, ok := h.running.Load(keyOf(r, cancelledBy(request))); ok {
			(*cancel.(*context.CancelFunc))()
		}
	default:
		key := keyOf(r, request.ID)
		h.running.Store(key, &cancel)
		defer h.running.CompareAndDelete(key, &cancel)
	}
	server, forwarded := adapter.newServer(ctx), r.WithContext(ctx)
	forwarded.Body = io.NopCloser(bytes.NewReader(body))
	sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: maxMessageBytes,
		// The API has checked Host and Origin, where no credential is asked for. The
		// SDK's check would also refuse a proxy on the same machine, where one is.
		DisableLocalhostProtection: true,
	}).ServeHTTP(w, forwarded)
}

func endSession(w http.ResponseWriter, r *http.Request, adapter *Adapter) {
	err := adapter.Forget(r.Context())
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	status := http.StatusInternalServerError
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		status = cmp.Or(refusal.Status, status)
	}
	respond(w, status, refuse(jsonrpc.CodeInternalError, err.Error()))
}

func respond(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // Only a client that has left fails to get it.
}
