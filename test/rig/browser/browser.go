//go:build linux

// Package browser drives Debian's Chromium as a person without a mouse would: by the
// Tab key, and by the names that controls have. Start at [Open], on a sealed network,
// since Chromium looks for its makers' hosts.
package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// Tab is the one tab of a new browser.
type Tab struct {
	t         *testing.T
	ctx       context.Context
	downloads string
}

// Open starts a browser, until the test ends. An exception, or a breach of a page's
// content security policy, fails the test.
func Open(t *testing.T) *Tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.StartTimeout(time.Minute),
		chromedp.Env("HOME="+t.TempDir()), chromedp.Flag("disable-component-update", true),
		// As root it starts in no other way.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	tab := &Tab{t: t, downloads: t.TempDir()}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	tab.ctx = ctx
	if err := chromedp.Do(ctx); err != nil {
		stopBrowser()
		t.Fatalf("Chromium did not start (%v); `make test-setup` installs it", err)
	}
	messages, heard := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range messages {
			if err != nil {
				return // The tab has closed.
			}
			// Chromium also logs each refusal of the API's, which a page may well expect.
			if message.IsException() || message.Type == chromedp.ConsoleError && message.Source != "network" {
				t.Errorf("the browser says: %s (%s:%d)", message, message.URL, message.Line)
			}
		}
	}()
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // If it won't close, it is killed.
		closeTab()
		stopBrowser()
		<-heard
	})
	_, err := chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: tab.downloads})
	tab.must(err)
	tab.Screen(1200, 800, "light")
	return tab
}

func (tab *Tab) must(err error) {
	tab.t.Helper()
	if err != nil {
		tab.t.Fatal(err)
	}
}

// Screen sets the size of the page, and its scheme: light or dark.
func (tab *Tab) Screen(width, height int64, scheme string) {
	tab.t.Helper()
	tab.must(chromedp.Do(tab.ctx, chromedp.EmulateViewport(width, height)))
	_, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	tab.must(err)
}

// Visit loads a page anew.
func (tab *Tab) Visit(url string) {
	tab.t.Helper()
	tab.must(chromedp.Do(tab.ctx, chromedp.Navigate("about:blank"), chromedp.Navigate(url)))
}

// Eval returns the value of an expression, as a string.
func (tab *Tab) Eval(expression string) string {
	tab.t.Helper()
	value, err := chromedp.Run(tab.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	tab.must(err)
	return value
}

// Text returns what the page shows.
func (tab *Tab) Text() string {
	tab.t.Helper()
	return strings.ReplaceAll(tab.Eval("document.body.innerText"), "\u00a0", " ")
}

// Await waits for the page to show all of the texts.
func (tab *Tab) Await(texts ...string) {
	tab.t.Helper()
	for _, text := range texts {
		if !product.Eventually(func() bool { return strings.Contains(tab.Text(), text) }) {
			tab.t.Fatalf("the page never showed %q:\n%s", text, tab.Text())
		}
	}
}

// Focused returns the name of the control that has the focus.
func (tab *Tab) Focused() string {
	tab.t.Helper()
	return tab.Eval(`((e) => e.ariaLabel ?? e.labels?.[0]?.innerText ?? e.innerText)(document.activeElement).trim().replace(/\s+/g, " ")`)
}

// Reach presses Tab until the control with a name has the focus. With Shift, it goes backwards.
func (tab *Tab) Reach(name string, modifiers ...chromedp.Modifier) {
	tab.t.Helper()
	if !product.Eventually(func() bool {
		if tab.Focused() == name {
			return true
		}
		tab.Keys(kb.Tab, modifiers...)
		return false
	}) {
		tab.t.Fatalf("the keyboard can't reach %q:\n%s", name, tab.Text())
	}
}

// Press reaches a button or a link, and presses Enter.
func (tab *Tab) Press(name string) {
	tab.t.Helper()
	tab.Reach(name)
	tab.Keys(kb.Enter)
}

// Keys presses a key for each character.
func (tab *Tab) Keys(keys string, modifiers ...chromedp.Modifier) {
	tab.t.Helper()
	tab.must(chromedp.Do(tab.ctx, chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...))))
}

// Fill reaches a field, and pastes a text there.
func (tab *Tab) Fill(name, text string) {
	tab.t.Helper()
	tab.Reach(name)
	_, err := chromedp.Call(tab.ctx, input.InsertText, input.InsertTextParams{Text: text})
	tab.must(err)
}

// Upload gives a file to the page's file chooser.
func (tab *Tab) Upload(path string) {
	tab.t.Helper()
	tab.must(chromedp.Do(tab.ctx, chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{path})))
}

// Downloaded waits for a download, and takes it away.
func (tab *Tab) Downloaded() (name, content string) {
	tab.t.Helper()
	if !product.Eventually(func() bool {
		entries, _ := os.ReadDir(tab.downloads)
		if len(entries) == 1 {
			name = entries[0].Name()
		}
		return len(entries) == 1 && !strings.HasSuffix(name, ".crdownload") && !strings.HasPrefix(name, ".org.chromium")
	}) {
		tab.t.Fatalf("nothing was downloaded:\n%s", tab.Text())
	}
	text, err := os.ReadFile(filepath.Join(tab.downloads, name))
	tab.must(err)
	tab.must(os.Remove(filepath.Join(tab.downloads, name)))
	return name, string(text)
}

// Screenshot writes a picture of the whole page.
func (tab *Tab) Screenshot(directory, name string) {
	tab.t.Helper()
	picture, err := chromedp.Run(tab.ctx, chromedp.FullScreenshot(100))
	tab.must(err)
	tab.must(os.WriteFile(filepath.Join(directory, fmt.Sprint(name, ".png")), picture, 0o644))
}
