package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// progressInterval is long enough that bad input fails first, and its error is the only line.
const progressInterval = 5 * time.Second

// progressBar shows the stages of getting an image: on a terminal as a bar, and
// elsewhere as a line now and then.
type progressBar struct {
	onTerminal bool
	stage      string
	bar        *progressbar.ProgressBar
	quietSince time.Time
}

func newProgressBar() *progressBar {
	return &progressBar{onTerminal: isTerminal(os.Stderr), quietSince: time.Now()}
}

func (p *progressBar) update(stage string, doneBytes, totalBytes int64) {
	if !p.onTerminal {
		if time.Since(p.quietSince) >= progressInterval {
			say("%s %s of %s", stage, sandbox.Bytes(doneBytes).Rounded(), sandbox.Bytes(totalBytes).Rounded())
			p.quietSince = time.Now()
		}
		return
	}
	if p.bar == nil || stage != p.stage {
		p.clear()
		p.stage = stage
		p.bar = progressbar.NewOptions64(max(totalBytes, 1),
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(stage),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond))
	}
	_ = p.bar.Set64(min(doneBytes, p.bar.GetMax64())) // A bar that can't be drawn stops nothing.
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
