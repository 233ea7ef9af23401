package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// progressBar shows the stages of getting an image: on a terminal as a bar, and
// elsewhere as a line for each.
type progressBar struct {
	stage string
	bar   *progressbar.ProgressBar
}

func newProgressBar() *progressBar { return &progressBar{} }

func (p *progressBar) update(stage string, doneBytes, totalBytes int64) {
	if stage != p.stage {
		p.clear()
		p.stage = stage
		if isTerminal(os.Stderr) {
			p.bar = progressbar.NewOptions64(max(totalBytes, 1),
				progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(stage),
				progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
				progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond))
		} else {
			say("%s %s", stage, sandbox.Bytes(totalBytes).Rounded())
		}
	}
	if p.bar != nil {
		_ = p.bar.Set64(min(doneBytes, p.bar.GetMax64())) // A bar that can't be drawn stops nothing.
	}
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
