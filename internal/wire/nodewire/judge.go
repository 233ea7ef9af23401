package nodewire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// JudgePath is where control serves [sandbox.Judge], the one procedure that a node calls.
const JudgePath = "/glovebox.node.v1.Control/Judge"

const (
	nodeHeader = "Glovebox-Node"
	// maxJudgeBytes caps the message in each direction.
	maxJudgeBytes = 16 << 20
)

type judgeRequest struct {
	SandboxIDs []string `json:"sandbox_ids"`
}

type judgeReply struct {
	Condemned []string `json:"condemned"`
}

func judgeOptions() connect.Option {
	return connect.WithOptions(connect.WithCodec(newCodec()), connect.WithReadMaxBytes(maxJudgeBytes))
}

// NewJudgeHandler serves [JudgePath] to the nodes that find knows. The id that
// find is given is untrusted. A judge's error is withheld from the node, and is
// for the judge to log.
func NewJudgeHandler(find func(nodeID string) (sandbox.Judge, Credential, bool)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		nodeID := request.Header.Get(nodeHeader)
		judge, credential, known := find(nodeID)
		if !known {
			// The same work, so that timing doesn't tell which ids exist.
			credential = Credential{new(string)}
		}
		if credential.admits(request, judgeAudience(nodeID)) && known {
			judgeHandler(judge).ServeHTTP(w, request)
		} else {
			refuseStranger(w)
		}
	})
}

func judgeHandler(judge sandbox.Judge) http.Handler {
	return http.MaxBytesHandler(connect.NewUnaryHandlerSimple(JudgePath, func(ctx context.Context, request *judgeRequest) (*judgeReply, error) {
		condemned, err := judge.Judge(ctx, request.SandboxIDs)
		if err != nil {
			return nil, connect.NewError(connect.CodeUnavailable, errors.New("control could not judge; see its log"))
		}
		return &judgeReply{condemned}, nil
	}, judgeOptions(), connect.WithCompression("gzip", nil, nil)), maxJudgeBytes)
}

// DialJudge returns the judge of the control plane at url, for one node.
func DialJudge(url string, config *tls.Config, nodeID string, credential Credential) sandbox.Judge {
	return newJudgeClient(&http.Client{
		// A connection for each call, as they are far apart, and the next may find another replica.
		Transport: &http.Transport{
			TLSClientConfig: config, TLSHandshakeTimeout: connectTimeout, DisableKeepAlives: true, DisableCompression: true,
			DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, strings.TrimRight(url, "/"), map[string]string{nodeHeader: nodeID, "Authorization": credential.authorization(judgeAudience(nodeID))})
}

type judgeClient struct {
	client  *connect.Client[judgeRequest, judgeReply]
	headers map[string]string
}

func newJudgeClient(httpClient connect.HTTPClient, url string, headers map[string]string) judgeClient {
	return judgeClient{connect.NewClient[judgeRequest, judgeReply](httpClient, url+JudgePath, judgeOptions(), connect.WithAcceptCompression("gzip", nil, nil)), headers}
}

func (c judgeClient) Judge(ctx context.Context, sandboxIDs []string) ([]string, error) {
	request := connect.NewRequest(&judgeRequest{sandboxIDs})
	for name, value := range c.headers {
		request.Header().Set(name, value)
	}
	reply, err := c.client.CallUnary(ctx, request)
	if connect.CodeOf(err) == connect.CodeUnauthenticated {
		return nil, errors.New("control refused this node; list its id in control's nodes, with the same credential")
	} else if err != nil {
		return nil, err
	}
	return reply.Msg.Condemned, nil
}
