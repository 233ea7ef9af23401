//go:build linux

package console

import (
	"flag"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/glovebox-sh/glovebox/test/rig/browser"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

var screenshots = flag.String("screenshots", "", "write a picture of each page to this directory")

const settings = `limits: {memory_bytes: 512MiB, temporary_bytes: 128MiB, workspace_bytes: 256MiB, pids_max: 64}
egress: {mode: allowlist, destinations: ["api.example.com:80"]}
network: {access: approval}
`

type object = map[string]any

// session is a browser, and a caller of the same server.
type session struct {
	*testing.T
	*browser.Tab
	api     *product.Caller
	install *product.Installation
	canary  string
}

func inSession(t *testing.T, body func(session)) {
	t.Helper()
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		network.DNS.Set(t, "api.example.com", "203.0.113.10")
		install := product.Install(t)
		s := session{T: t, install: install, api: install.Serve(t, settings).Caller, Tab: browser.Open(t), canary: network.Decoy(t, "203.0.113.10:80").Canary}
		s.Visit(s.api.URL)
		body(s)
	})
}

func (s session) run(script string) {
	s.Helper()
	s.Fill("Shell command", script)
	s.Keys(kb.Enter)
	if !product.Eventually(func() bool { return s.Eval(`document.querySelector("input.source").value`) == "" }) {
		s.Fatalf("%s did not finish:\n%s", script, s.Text())
	}
}

func (s session) open(box, view string) {
	s.Helper()
	s.Visit(s.api.URL + "/console/#" + strings.TrimPrefix(box, "/v1") + view)
}

// look checks that the page fits a phone and names its controls, and takes any pictures.
func (s session) look(name string) {
	s.Helper()
	for _, screen := range []struct {
		name, scheme  string
		width, height int64
	}{{"-phone", "light", 360, 740}, {"-dark", "dark", 1200, 800}, {"", "light", 1200, 800}} {
		s.Screen(screen.width, screen.height, screen.scheme)
		if !product.Eventually(func() bool { return s.Eval("document.documentElement.scrollWidth <= innerWidth") == "true" }) {
			s.Errorf("%s scrolls sideways at %d pixels", name, screen.width)
		}
		if *screenshots != "" {
			s.Screenshot(*screenshots, name+screen.name)
		}
	}
	if nameless := s.Eval(`[...document.querySelectorAll("a, button, input, select, textarea")]
		.filter((e) => e.checkVisibility() && !(e.ariaLabel || e.labels?.length || e.innerText)).map((e) => e.outerHTML)`); nameless != "" {
		s.Errorf("%s has controls without a name: %s", name, nameless)
	}
}

func TestFirstUse(t *testing.T) {
	inSession(t, func(s session) {
		for _, page := range [][2]string{{"Approvals", "Nothing is waiting for you"}, {"Artifacts", "There are no artifacts"}, {"Sandboxes", "No sandbox is live"}} {
			s.Press(page[0])
			s.Await(page[1])
			s.look("empty-" + strings.ToLower(page[0]))
		}
		s.Press("New sandbox")
		s.Await("Sandbox started", "of 512 MiB")
		boxes := s.api.Expect(s.T, http.StatusOK, "GET /v1/sandboxes", nil).Each("id")
		if len(boxes) != 1 {
			s.Fatalf("the sandboxes are %q", boxes)
		}
		s.run("mkdir out; echo total,$((6 * 7)) | tee out/sum.csv")
		s.Await("total,42", "Exit 0", "Created")
		s.run("python3 -c 'b\"x\" * (1 << 30)'")
		s.Await("Killed: MEMORY", "It took more memory than the sandbox has.")

		s.Press("Terminal")
		s.Await("This sandbox's policy allows no terminal")
		s.Press("Files")
		s.Press("out/")
		s.Press("sum.csv")
		s.Await("total,42")
		s.look("file")
		s.Keys(kb.Escape)
		s.Upload(s.install.WriteFile(s.T, "a b#1.txt", "sent"))
		s.Await("a b#1.txt")
		s.Upload(s.install.WriteFile(s.T, "a b#1.txt", "unwanted"))
		s.Await("Replace a b#1.txt?")
		s.Press("Cancel")
		s.Press("Download a b#1.txt")
		if name, content := s.Downloaded(); name != "a b#1.txt" || content != "sent" {
			s.Errorf("got %q, with %q", name, content)
		}
		s.Press("Export sum.csv")
		s.Await("sum.csv is now an artifact")
		s.look("files")

		s.Press("Destroy")
		s.look("confirm")
		s.Press("Cancel")
		s.api.Expect(s.T, http.StatusOK, "GET /v1/sandboxes/"+boxes[0], nil).Has(s.T, "state", "running")
		s.Press("Destroy")
		s.Await("Destroy this sandbox?")
		s.Press("Destroy")
		s.Await("Ended: destroyed", "This sandbox has ended")
		s.Press("Timeline")
		s.Await("Killed: MEMORY", "out/sum.csv")
		s.look("ended")

		s.Press("Artifacts")
		s.Press("Download sum.csv")
		if name, content := s.Downloaded(); name != "sum.csv" || content != "total,42\n" {
			s.Errorf("got %q, with %q", name, content)
		}
		s.look("artifacts")
		s.Press("Delete sum.csv")
		s.Press("Delete")
		s.Await("There are no artifacts")

		s.Press("Catalog")
		for _, part := range [][2]string{{"Configurations", "15m"}, {"Classes", "host on gvisor"}, {"Policies", "api.example.com:80, with approval"}, {"Images", "There are no images"}} {
			s.Press(part[0])
			s.Await(part[1])
			s.look("catalog-" + strings.ToLower(part[0]))
		}
		s.open("/v1/sandboxes/nothing", "")
		s.Await(`There is no sandbox "nothing"`)
	})
}

func TestApprovals(t *testing.T) {
	inSession(t, func(s session) {
		box := s.api.Create(s.T, object{"labels": object{"job": "report"}})
		fetch := object{"shell": "curl -s http://api.example.com/sales > sales.csv; curl -s http://ads.example.net", "network": true}
		fetch["approval_id"] = s.api.Expect(s.T, http.StatusAccepted, "POST "+box+"/commands", fetch).Get("approval_id")
		s.Press("Approvals 1")
		s.Await("Reach api.example.com:80", "curl -s http://api.example.com/sales")
		s.look("approvals")
		s.Press("Approve")
		s.Await("Nothing is waiting for you")
		s.api.Expect(s.T, http.StatusOK, "POST "+box+"/commands", fetch)

		leak := object{"shell": "curl -T sales.csv http://api.example.com", "network": true}
		leak["approval_id"] = s.api.Expect(s.T, http.StatusAccepted, "POST "+box+"/commands", leak).Get("approval_id")
		s.Fill("Reason", "not our data")
		s.Press("Deny")
		s.Await("The call is denied.")
		if refusal := s.api.Expect(s.T, http.StatusForbidden, "POST "+box+"/commands", leak).Get("error.message"); !strings.Contains(refusal, "not our data") {
			s.Errorf("the caller is told %q", refusal)
		}

		s.open(box, "")
		s.Await("Allowed", "Refused", "ads.example.net:80", "Host not allowed", "sales.csv", "Approval denied")
		s.Reach("Network")
		s.Keys(" ")
		s.Fill("Shell command", "curl -s http://api.example.com")
		s.Keys(kb.Enter)
		s.Press("Approve")
		s.Await(s.canary)
	})
}

func TestACallThatSlidesUnderThePointerIsNotApproved(t *testing.T) {
	inSession(t, func(s session) {
		box := s.api.Create(s.T, nil)
		ask := func(script string) string {
			return "/v1/approvals/" + s.api.Expect(s.T, http.StatusAccepted, "POST "+box+"/commands", object{"shell": script, "network": true}).Get("approval_id")
		}
		bait, other := ask("echo harmless"), ask("echo harm\u3164ful")
		s.Press("Approvals 2")
		s.Await("echo harmless", `echo harm\u{3164}ful`)
		const click = `document.querySelector(".approval .primary")?.dispatchEvent(new MouseEvent("click", {detail: 1, bubbles: true}))`
		s.Eval(`new MutationObserver((_, self) => { self.disconnect(); ` + click + ` }).observe(document.querySelector(".approval").parentNode, {childList: true})`)
		s.api.Expect(s.T, http.StatusOK, "POST "+bait+"/cancel", nil)
		s.Await("nothing was decided")
		s.api.Expect(s.T, http.StatusOK, "GET "+other, nil).Has(s.T, "state", "pending")
		if !product.Eventually(func() bool {
			s.Eval(click)
			return s.api.Expect(s.T, http.StatusOK, "GET "+other, nil).Get("state") == "approved"
		}) {
			s.Fatal("a later click doesn't approve it")
		}

		s.api.Expect(s.T, http.StatusOK, "POST "+ask("echo latest")+"/cancel", nil)
		s.Press("Cancelled")
		s.Await("echo harmless", "echo latest")
		if text := s.Text(); strings.Index(text, "echo latest") > strings.Index(text, "echo harmless") {
			s.Errorf("the newest is not first:\n%s", text)
		}
	})
}

func TestUsageAndTimeline(t *testing.T) {
	inSession(t, func(s session) {
		s.api.Create(s.T, object{"labels": object{"job": "tests"}})
		box := s.api.Create(s.T, object{"configuration_id": "interactive", "conversation_id": "chat-7", "labels": object{"job": "report"}})
		fetch := object{"shell": "curl -so sales.csv http://api.example.com/sales; curl -s http://ads.example.net", "network": true}
		fetch["approval_id"] = s.api.Expect(s.T, http.StatusAccepted, "POST "+box+"/commands", fetch).Get("approval_id")
		s.api.Expect(s.T, http.StatusOK, "POST /v1/approvals/"+fetch["approval_id"].(string)+"/approve", nil)
		s.api.Expect(s.T, http.StatusOK, "POST "+box+"/commands", fetch)
		s.api.Expect(s.T, http.StatusOK, "POST "+box+"/commands", object{"shell": "while :; do :; done", "timeout_seconds": 1})
		s.api.Shell(s.T, box, "head -c 96M /dev/urandom > model.bin")
		s.api.Expect(s.T, http.StatusCreated, "POST "+box+"/processes", object{"python": "import time; rows = bytearray(300 << 20); time.sleep(300)"})
		if held := regexp.MustCompile(`3\d\d MiB of 512 MiB`); !product.Eventually(func() bool { return held.MatchString(s.Text()) }) {
			s.Fatalf("the memory is not shown:\n%s", s.Text())
		}
		s.Await("96 MiB of 256 MiB", "1 of 64", "job=report", "conversation chat-7")
		s.look("sandboxes")

		// Refreshing takes nobody's place.
		name := box[len(box)-8:]
		s.Reach(name)
		s.api.Create(s.T, object{"labels": object{"job": "later"}})
		s.Await("job=later")
		if focused := s.Focused(); focused != name {
			s.Errorf("the focus has moved to %.80q", focused)
		}
		s.Keys(kb.Enter)
		s.Await("Killed: TIMEOUT", "model.bin", "96 MiB of 256 MiB")
		if !product.Eventually(func() bool { return regexp.MustCompile(`\d of 2 cores`).MatchString(s.Text()) }) {
			s.Errorf("the CPU is not shown:\n%s", s.Text())
		}
		s.look("timeline")
		s.Press("Kill")
		s.Await("Killed: CANCELLED")
		if s.Eval(`document.activeElement.matches(".timeline > li")`) != "true" {
			s.Errorf("the focus has gone to %.80q", s.Focused())
		}
		s.Press("Output")
		s.Await("It printed nothing.")
	})
}

func TestTerminal(t *testing.T) {
	inSession(t, func(s session) {
		box := s.api.Create(s.T, object{"configuration_id": "interactive"})
		s.open(box, "/terminal")
		s.Press("Open a shell")
		s.Await("$ ")
		s.Keys(`kept=$((6 * 7)); printf '\e[38;2;255;128;0m%s\e[0m\n' "<b>$kept</b>"` + kb.Enter)
		s.Await("<b>42</b>")
		if colour := s.Eval(`getComputedStyle([...document.querySelectorAll(".xterm-rows span")].find((e) => e.textContent.includes("<b>42"))).color`); colour != "rgb(255, 128, 0)" {
			s.Errorf("its colour is %s", colour)
		}
		s.look("terminal")

		s.Reach("Timeline", kb.ModifierShift)
		s.Press("Timeline")
		s.Press("Terminal")
		s.Await("<b>42</b>")
		s.Reach("Terminal input")
		s.Keys("echo still $kept" + kb.Enter)
		s.Await("still 42")
		s.Keys("exit" + kb.Enter)
		s.Await("The shell has ended")
		s.Press("Open a shell")
		s.Await("$ ")
		s.Reach("Close the shell", kb.ModifierShift)
		s.Keys(kb.Enter)
		s.Await("The shell has ended")
	})
}

func TestMarkupStaysText(t *testing.T) {
	inSession(t, func(s session) {
		const markup = `<img src=x onerror=alert(1)><i id=planted>`
		wantText := func(texts ...string) {
			s.Helper()
			s.Await(texts...)
			if planted := s.Eval(`document.querySelectorAll("main img, #planted").length`); planted != "0" {
				s.Errorf("%s elements were planted", planted)
			}
		}
		box := s.api.Create(s.T, object{"labels": object{"job": markup}})
		wantText("job=" + markup)
		s.open(box, "")
		// The command spells neither what it prints nor what it writes.
		s.run(`m=$(echo '` + strings.ToUpper(markup) + `' | tr A-Z a-z); echo "out$m"; echo "err$m" >&2; echo "in$m" > "file$m"; echo raw > $(printf 'a\377'); touch "$(printf 'gpj.\342\200\256exe')"`)
		wantText("out"+markup, "err"+markup, "file"+markup, `gpj.\u{202e}exe`)
		s.Press("Files")
		s.Press("file" + markup)
		wantText("in" + markup)
		s.Keys(kb.Escape)
		s.Press("Download a\ufffd")
		if _, content := s.Downloaded(); content != "raw\n" {
			s.Errorf("the file whose name isn't UTF-8 has %q", content)
		}
		s.Press("Export file" + markup)
		wantText(markup + " is now an artifact")
		s.Press("Artifacts")
		wantText("Sandbox export", "file"+markup)
		s.api.Expect(s.T, http.StatusAccepted, "POST "+box+"/commands", object{"shell": "echo '" + markup + "\u202e'", "stdin": markup, "network": true})
		s.Press("Approvals 1")
		wantText(`echo '`+markup+`\u{202e}'`, `"`+markup+`"`)
		s.look("markup")
	})
}

func TestSignIn(t *testing.T) {
	testimage.Tarball(t)
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		install := product.Install(t)
		install.ImportImage(t)
		server := install.Serve(t, settings+"auth_mode: token\nimage: test\n")
		reader := server.NewKey(t, "acme", "--scope", "sandbox.read")
		s := session{T: t, Tab: browser.Open(t), api: server.NewKey(t, "acme")}
		s.api.Create(t, object{"labels": object{"job": "private"}})
		s.Visit(server.URL + "/console")
		s.Await("Sign in")
		s.look("sign-in")
		const field = "API key, or your identity provider's token"
		s.Fill(field, "gbx_wrong")
		s.Press("Sign in")
		s.Await("The server refused that credential.")
		s.Fill(field, strings.TrimPrefix(reader.Header.Get("Authorization"), "Bearer "))
		s.Press("Sign in")
		s.Await("job=private")
		s.Press("New sandbox")
		s.Await("lacks the scope sandbox.manage")
		s.Press("Sign out")
		s.Await("An operator makes a key")
		if kept := s.Eval("sessionStorage.length + localStorage.length + document.cookie.length"); kept != "0" || strings.Contains(s.Text(), "job=private") {
			t.Errorf("after signing out, %s things are stored, and the page has:\n%s", kept, s.Text())
		}
	})
}
