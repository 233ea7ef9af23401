package nodewire

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// harshJudge condemns all but the first, and fails if there is none.
type harshJudge struct{}

func (harshJudge) Judge(_ context.Context, ids []string) ([]string, error) {
	if len(ids) == 0 {
		return nil, errors.New("the database's password is canary")
	}
	return ids[1:], nil
}

func judgeOfNodeA(credential Credential) http.Handler {
	return NewJudgeHandler(func(id string) (sandbox.Judge, Credential, bool) { return harshJudge{}, credential, id == "a" })
}

func TestJudging(t *testing.T) {
	credential := newCredential()
	mux := http.NewServeMux()
	mux.Handle(JudgePath, judgeOfNodeA(credential))
	mux.Handle("/moved/", http.RedirectHandler(JudgePath, http.StatusTemporaryRedirect))
	control := httptest.NewServer(mux)
	defer control.Close()
	judge, ids := DialJudge(control.URL+"/", nil, "a", credential), []string{"x", "y", "z"}
	if got, err := judge.Judge(t.Context(), ids); err != nil || !slices.Equal(got, ids[1:]) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, c := range []struct {
		judge sandbox.Judge
		ids   []string
		want  string
	}{
		{judge, nil, "could not judge"},
		{DialJudge(control.URL, nil, "a", newCredential()), ids, "refused this node"},
		{DialJudge(control.URL, nil, "b", credential), ids, "refused this node"},
		{DialJudge(control.URL, nil, "b", Credential{new(string)}), ids, "refused this node"},
		{DialJudge(control.URL+"/moved", nil, "a", credential), ids, "307"},
	} {
		if got, err := c.judge.Judge(t.Context(), c.ids); got != nil || err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "canary") {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
}

func TestTheJudgeReadsOnlyABoundedBodyFromANode(t *testing.T) {
	credential := newCredential()
	for to, most := range map[audience]int{nodeAudience: 0, judgeAudience("b"): 0, judgeAudience("a"): maxJudgeBytes + 1} {
		read := 0
		request := httptest.NewRequest(http.MethodPost, JudgePath, iofunc.Reader(func(p []byte) (int, error) {
			if read += len(p); read > 2*maxJudgeBytes {
				return 0, errors.New("enough")
			}
			return len(p), nil
		}))
		request.Header = http.Header{nodeHeader: {"a"}, "Authorization": {credential.authorization(to)}, "Content-Type": {"application/cbor"}}
		response := httptest.NewRecorder()
		judgeOfNodeA(credential).ServeHTTP(response, request)
		if read != most || response.Code < http.StatusBadRequest {
			t.Errorf("with the token for the %s, it read %d bytes and answered %d", to, read, response.Code)
		}
	}
}
