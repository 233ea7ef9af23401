//go:build linux

package approvals

import (
	"net/http"
	"strings"
	"testing"
)

// fetch prints what one of the operator's hosts answers.
const fetch = `
import urllib.request
try: print(urllib.request.urlopen("http://api.example.test/").read().decode())
except OSError as e: print(getattr(e, "code", "unreachable"))`

// interactive returns a sandbox that allows background processes, under a rule for the network.
func (w *world) interactive(t *testing.T, id, access string) string {
	t.Helper()
	w.admin.Expect(t, http.StatusCreated, "POST /v1/policies", object{"name": id, "network": object{"access": access}, "process": object{"background": true}})
	w.admin.Expect(t, http.StatusCreated, "POST /v1/configurations", object{"id": id, "class": "default", "policy": id})
	return w.agent.Create(t, object{"configuration_id": id})
}

func (w *world) testBackgroundNetwork(t *testing.T) {
	for _, access := range []string{"approval", "allow"} {
		box := w.interactive(t, "background-"+access, access)
		for _, network := range []bool{false, true, false} {
			process, cell := object{"python": fetch, "network": network}, object{"code": fetch, "network": network}
			if network && access == "approval" {
				refuse(t, w.agent, http.StatusForbidden, "Forbidden", "covers only a command", "POST "+box+"/processes", process)
				refuse(t, w.agent, http.StatusForbidden, "Forbidden", "covers only a command", "POST "+box+"/cells", cell)
				continue
			}
			started := box + "/processes/" + w.agent.Expect(t, http.StatusCreated, "POST "+box+"/processes", process).Get("process_id")
			w.agent.Expect(t, http.StatusOK, "GET "+started+"?wait_seconds=60", nil).Has(t, "exit_code", "0")
			for what, answer := range map[string]string{
				"process": w.agent.Expect(t, http.StatusOK, "GET "+started+"/output", nil).Get("chunks.0.text"),
				"cell":    w.agent.Expect(t, http.StatusOK, "POST "+box+"/cells", cell).Get("stdout"),
			} {
				if network && answer != w.decoys["api"].Canary+"\n" || !network && answer != "unreachable\n" && answer != "403\n" {
					t.Errorf("under %s, a %s with network %t got %q", access, what, network, answer)
				}
			}
		}
		w.agent.Expect(t, http.StatusOK, "GET "+box+"/events?type=approval.requested", nil).Has(t, "items", "[]")
		w.agent.Expect(t, http.StatusNoContent, "DELETE "+box, nil)
	}
}

func (w *world) testRunningAlone(t *testing.T) {
	box := w.interactive(t, "alone", "approval")
	run, tool := "POST "+box+"/commands", "POST "+box+"/tools/sandbox."
	call := object{"shell": "echo begun; until test -e go; do sleep .05; done; python3 -c '" + fetch + "'", "network": true}
	repeat := w.approved(t, run, call)
	for _, bystander := range []struct {
		tool      string
		arguments object
	}{
		{"start_process", object{"command": []string{"sleep", "300"}, "wait_seconds": 0}},
		{"start_process", object{"command": []string{"sh", "-c", "sleep 300 &"}, "wait_seconds": 60}},
		{"run_cell", object{"code": "1"}},
	} {
		w.agent.Expect(t, http.StatusOK, tool+bystander.tool, bystander.arguments)
		refuse(t, w.agent, http.StatusConflict, "Conflict", "must run alone", run, repeat)
		refuse(t, w.agent, http.StatusConflict, "Conflict", "sandbox.stop_process", tool+"run_command", visit("cdn"))
		w.agent.Expect(t, http.StatusOK, tool+"stop_process", object{"all": true}).Has(t, "stopped.1", "<missing>")
	}
	wantList(t, w.agent.Expect(t, http.StatusOK, "GET "+box+"/events?type=approval.requested", nil).Each("details.approval_id"), repeat["approval_id"].(string))

	// The approval is still unused.
	stream := w.agent.Stream(t, run, repeat)
	stream.Until(t, "stdout")
	for route, body := range map[string]object{"/processes": {"shell": "true"}, "/cells": {"code": "1"}, "/contexts": nil} {
		refuse(t, w.agent, http.StatusConflict, "Conflict", "", "POST "+box+route, body)
	}
	w.agent.Expect(t, http.StatusOK, "PUT "+box+"/files?path=go", "")
	stream.Until(t, "result").Data.Has(t, "stdout", "begun\n"+w.decoys["api"].Canary+"\n")
	w.agent.Expect(t, http.StatusOK, tool+"run_cell", object{"code": "6 * 7"}).Has(t, "text", "42")

	if told := w.agent.Expect(t, http.StatusOK, "GET /v1/tools?configuration_id=alone", nil); !strings.Contains(told.Get("items.0.description"), "sandbox.stop_process") {
		t.Errorf("a model is not told how to clear the way: %s", told.Get("items.0.description"))
	}
}
