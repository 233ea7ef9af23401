package files

import (
	"context"
	"crypto/subtle"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// NewServer returns a server of the volume, for callers whose token has that [TokenDigest].
func NewServer(volume driver.Volume, capped bool, tokenDigest string) *http.Server {
	protocols := plainHTTP2()
	protocols.SetHTTP1(true)
	return &http.Server{
		Handler:   &handler{volume: volume, capped: capped, tokenDigest: tokenDigest},
		Protocols: protocols, ReadHeaderTimeout: 10 * time.Second, MaxHeaderBytes: 8 << 10,
		// By default, one stalled upload would hold up the rest of the connection.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20, MaxReceiveBufferPerConnection: 64 << 20},
	}
}

type handler struct {
	volume      driver.Volume
	capped      bool
	tokenDigest string
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if subtle.ConstantTimeCompare([]byte(TokenDigest(token)), []byte(h.tokenDigest)) != 1 {
		http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
		return
	}
	operation := strings.TrimPrefix(r.URL.Path, prefix)
	asked, content, err := readRequest(r, operation)
	if err != nil || r.Method != http.MethodPost {
		http.Error(w, "the request is malformed", http.StatusBadRequest)
		return
	}
	if operation != opRead {
		w.Header().Set("Content-Type", "application/cbor")
		_, _ = w.Write(encode(h.perform(r.Context(), operation, asked, content, nil))) // The node sees a failure.
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Trailer", replyTrailer)
	w.WriteHeader(http.StatusOK)
	w.Header().Set(replyTrailer, base64.StdEncoding.EncodeToString(encode(h.perform(r.Context(), operation, asked, nil, w))))
}

func readRequest(r *http.Request, operation string) (asked request, content io.Reader, _ error) {
	if operation != opWrite {
		return asked, nil, decode(r.Body, maxMessageBytes, 0, &asked)
	}
	parts, err := r.MultipartReader()
	if err != nil {
		return asked, nil, err
	}
	first, err := parts.NextRawPart()
	if err == nil {
		err = decode(first, maxMessageBytes, 0, &asked)
	}
	if err == nil {
		// Only the closing boundary ends it, so a broken upload is never taken for a short one.
		content, err = parts.NextRawPart()
	}
	return asked, content, err
}

func (h *handler) perform(ctx context.Context, operation string, r request, upload io.Reader, download io.Writer) (answer reply) {
	var err error
	switch v := h.volume; operation {
	case opDescribe:
		answer.Description = Description{Reused: v.Reused(), Capped: h.capped, Polled: v.Polled()}
	case opResolve:
		answer.Resolved, err = v.Resolve(ctx, r.Path)
	case opStat:
		answer.File.FileInfo, err = v.Stat(ctx, r.Path)
	case opRead:
		answer.File, err = v.Read(ctx, r.Path, download, r.Most)
	case opWrite:
		answer.File, err = v.Write(ctx, r.Path, upload, r.Write)
	case opList:
		var listing sandbox.Listing
		listing, err = v.List(ctx, r.Path, r.List)
		answer.Entries = fitting(listing.Entries)
		answer.Truncated = listing.Truncated || len(answer.Entries) < len(listing.Entries)
	case opMkdir:
		err = v.Mkdir(ctx, r.Path)
	case opSymlink:
		err = v.Symlink(ctx, r.Path, r.Target)
	case opRemove:
		err = v.Remove(ctx, r.Path)
	case opRename:
		err = v.Rename(ctx, r.Path, r.Target)
	case opProvenance:
		answer.File.Provenance, err = v.Provenance(ctx, r.Path)
	case opBegin:
		err = v.BeginCommand(ctx, r.Undisturbed)
	case opEnd:
		answer.Changes, answer.Truncated, err = v.EndCommand(ctx, int(r.Most))
	case opExhausted:
		answer.Exhausted, err = v.Exhausted()
	case opUsed:
		answer.UsedBytes, answer.UsedInodes, err = v.Used(ctx)
	case opVerify:
		answer.Replaced = v.Verify() != nil
	default:
		err = sandbox.ErrRejected.Errorf("the files sidecar has no operation %.40q; use the node's own release as kubernetes.image", operation)
	}
	if err != nil {
		return reply{Error: sandbox.AsError("using the workspace", err)}
	}
	return answer
}

// fitting returns as many entries as a reply has room for.
func fitting(entries []sandbox.FileInfo) []sandbox.FileInfo {
	room := maxListBytes
	for i, entry := range entries {
		if room -= len(entry.Path) + len(entry.Target) + entryBytes; room < 0 {
			return entries[:i]
		}
	}
	return entries
}
