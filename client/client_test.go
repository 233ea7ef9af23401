package client_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/client"
)

const secret = "gbx_hunter2"

func wantMessage(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.ContainsAny(err.Error(), "\n\x1b<") || strings.Contains(err.Error(), secret) {
		t.Errorf("the error is %q, want one clean line with %q", err, part)
	}
}

func TestAddresses(t *testing.T) {
	for _, address := range []string{"", "localhost:7070", "ftp://h", "http://", secret, "http://u:" + secret + "@h", "http://h?k=" + secret, "http://h/#"} {
		wantMessage(t, errorOf(client.New(address)), "the server's address")
	}
	for address, want := range map[string]string{"": "http://127.0.0.1:7070", "https://h.test/prefix/\r\n": "https://h.test/prefix"} {
		t.Setenv("GLOVEBOX_SERVER", address)
		c, err := client.FromEnvironment()
		if err != nil || c.URL() != want {
			t.Errorf("%q gave %v, %v", address, c, err)
		}
	}
}

func TestCredentials(t *testing.T) {
	var sent atomic.Value
	server := httptest.NewServer(then(func(_ http.ResponseWriter, r *http.Request) {
		sent.Store(r.Header.Get("Authorization") + "|" + r.Header.Get("X-User-Identity"))
	}, reply(200, "{}")))
	defer server.Close()
	expect := func(c *client.Client, want string) {
		t.Helper()
		equal(t, "the error", c.Ready(t.Context()), nil)
		equal[any](t, "what was sent", sent.Load(), want)
	}
	c := connect(t, server.URL, client.WithAPIKey("\uFEFF"+secret+"\r\n"))
	expect(c.ActingFor("ada"), "Bearer "+secret+"|ada")
	expect(c, "Bearer "+secret+"|")
	expect(connect(t, server.URL, client.WithAPIKey("")), "|")
	var count int
	renewing := connect(t, server.URL, client.WithTokenSource(func(context.Context) (string, error) { count++; return fmt.Sprint(count), nil }))
	expect(renewing, "Bearer 1|")
	expect(renewing, "Bearer 2|")

	if text := fmt.Sprintf("%v %+v %#v %+v", c, *c, *c, c.Sandbox("s")); strings.Contains(text, secret) {
		t.Errorf("the key prints: %s", text)
	}
	wantMessage(t, connect(t, server.URL, client.WithAPIKey(secret+"\nX: y")).Ready(t.Context()), "copy it again")
	for _, user := range []string{"", " ada", "a\nb"} {
		wantMessage(t, c.ActingFor(user).Ready(t.Context()), "can't act for")
	}
}

func TestNoRedirectIsFollowed(t *testing.T) {
	s := play(t, reply(307, "", "Location", "/elsewhere"))
	wantMessage(t, s.Ready(t.Context()), "redirect")
	equal(t, "the requests", s.seen(), []string{"GET /health/ready"})
}

func TestServersThatCanNotBeUsed(t *testing.T) {
	server := httptest.NewUnstartedServer(reply(200, "{}"))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	c := connect(t, server.URL)
	wantMessage(t, errorOf(c.Sandbox("s").Get(t.Context())), "trusts its certificate")
	server.Close()
	wantMessage(t, errorOf(c.Sandbox("s").Run(t.Context(), client.Command{Shell: "x"})), "`glovebox serve`")
}

func TestNamesStayInTheirPlace(t *testing.T) {
	s, ctx := play(t, reply(204, "")), t.Context()
	for _, id := range []string{"", ".", ".."} {
		wantMessage(t, s.Conversation(id).Destroy(ctx), "is not an id")
	}
	wantMessage(t, errorOf(s.Sandbox("s").Run(ctx, client.Command{Args: []string{"rm", "\xff"}})), "UTF-8")
	equal(t, "the error", s.Conversation("a/b?c").Remove(ctx, "x&path=y \xff"), nil)
	equal(t, "the requests", s.seen(), []string{"DELETE /v1/conversations/a%2Fb%3Fc/files?path=x%26path%3Dy+%FF"})
}

func TestErrors(t *testing.T) {
	err := play(t, reply(418, `{"error":{"code":"New","message":"a\n\u001bb","details":{"field":"f"},"request_id":"r","more":1}}`)).Ready(t.Context())
	equal[any](t, "the error", err, &client.Error{Status: 418, Code: "New", Message: "a\n\x1bb", Details: map[string]any{"field": "f"}, RequestID: "r"})
	wantMessage(t, err, "a  b")
	if !errors.Is(err, client.Code("New")) || errors.Is(err, client.ErrNotFound) {
		t.Error("it is not of its own code alone")
	}
	for _, body := range []string{"<html>\n<h1>Not Found", `{"error":"no"}`, "{}", ""} {
		err := play(t, reply(404, body)).Ready(t.Context())
		if wantMessage(t, err, "404 Not Found"); errors.Is(err, client.ErrNotFound) {
			t.Errorf("%q is taken for the server's word", body)
		}
	}
	box := play(t, reply(200, "Please log in")).Sandbox("s")
	wantMessage(t, box.Destroy(t.Context()), "not Glovebox's")
	wantMessage(t, errorOf(box.ReadFile(t.Context(), "f")), "not Glovebox's")
	wantMessage(t, errorOf(box.Run(t.Context(), client.Command{Shell: "x"})), "not Glovebox's")
	wantMessage(t, errorOf(play(t, reply(200, "{}")).Sandbox("s").Cancel(t.Context(), "c")), "neither an exit code")
}

func TestANewerServer(t *testing.T) {
	const record = `{"id":"s","state":"paused","idle_timeout":"30d","ended_at":null,"colour":{"a":[1]}}`
	info, err := play(t, reply(200, record+"\n")).Sandbox("s").Get(t.Context())
	if err != nil || info.State != "paused" || info.IdleTimeout != 720*time.Hour || string(info.JSON()) != record {
		t.Errorf("got %+v, %v", info, err)
	}
	large := strings.Repeat("x", 8<<20)
	var output strings.Builder
	result, err := play(t, events("\uFEFF"+strings.ReplaceAll(started, "\n", "\r\n")+":\n\nevent: usage\nid: x\ndata: ?\n\n"+stdout(1, large)+
		"event: result\ndata: {\"killed_by\":\"HEAT\",\ndata: \"stdout\":\""+large+"\",\"new\":1}\n\n")).Sandbox("s").Run(t.Context(), client.Command{Shell: "x", Stdout: &output})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the result", []any{result.KilledBy, result.ExitCode, result.Stdout == large, output.String() == large}, []any{"HEAT", -1, true, true})
}

func TestPages(t *testing.T) {
	s := play(t, reply(200, `{"items":[{"id":"a"}],"next_cursor":"1"}`), reply(200, `{"items":[],"next_cursor":"2"}`), reply(200, `{"items":[{"id":"b"}],"next_cursor":"2"}`))
	sandboxes := s.Sandboxes(t.Context(), map[string]string{"k": ""})
	for info, err := range sandboxes {
		if err != nil {
			wantMessage(t, err, "leads to itself")
		} else {
			equal(t, "the id", info.ID, "a")
		}
	}
	for _, err := range sandboxes {
		equal(t, "the error", err, nil)
		break
	}
	const first, later = "GET /v1/sandboxes?label=k%3D", "GET /v1/sandboxes?cursor=%d&label=k%%3D"
	equal(t, "the requests", s.seen(), []string{first, fmt.Sprintf(later, 1), fmt.Sprintf(later, 2), first})

	entries, err := play(t, reply(200, `{"items":[{"path":"a"}],"truncated":true}`)).Sandbox("s").List(t.Context(), ".")
	if len(entries) != 1 || !errors.Is(err, client.ErrTruncated) {
		t.Errorf("a truncated listing gave %v, %v", entries, err)
	}
}

func TestOnlyAWholeDownloadEnds(t *testing.T) {
	digest := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(http.TrailerPrefix+"Glovebox-Sha256", fmt.Sprintf("%x", sha256.Sum256([]byte("whole"))))
	}
	for name, test := range map[string]struct {
		answer http.HandlerFunc
		good   bool
	}{
		"whole":                 {then(reply(200, "whole"), digest), true},
		"changed":               {then(reply(200, "wholE"), digest), false},
		"cut":                   {then(reply(200, "who"), drop), false},
		"whole with no trailer": {reply(200, "whole"), true},
		"cut with no trailer":   {reply(200, "who"), false},
	} {
		content, err := play(t, test.answer, reply(200, `{"items":[{"kind":"file","size_bytes":5}]}`)).Sandbox("s").ReadFile(t.Context(), "f")
		if (err == nil) != test.good || (string(content) == "whole") != test.good || errors.Is(err, io.EOF) {
			t.Errorf("%s: got %q, %v", name, content, err)
		}
	}
}
