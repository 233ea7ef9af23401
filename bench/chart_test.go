//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

// chart draws each median as a bar on a logarithmic scale, and a line on to its p99.
func chart(contenders []*contender) []byte {
	const left, decade, decades, row, top = 310, 140, 3, 24, 34
	x := func(milliseconds float64) float64 {
		return left + decade*min(max(math.Log10(milliseconds), 0), decades)
	}
	bottom := top + row*len(contenders)
	var svg bytes.Buffer
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">`, left+decade*decades+60, bottom+28)
	add(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	add(`<text x="%d" y="18">Median, and a line to p99. Glovebox is blue, and its peers are grey.</text>`, left)
	for i := range decades + 1 {
		add(`<path d="M%d %dV%d" stroke="#ddd"/><text x="%[1]d" y="%[4]d" text-anchor="middle">%.0[5]f ms</text>`, left+decade*i, top-4, bottom, bottom+18, math.Pow10(i))
	}
	for i, c := range contenders {
		y, colour := top+row*i, "#999"
		if c.ours {
			colour = "#1f6fd0"
		}
		add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+13, html.EscapeString(c.name))
		add(`<rect x="%d" y="%d" width="%.0f" height="17" fill="%s"/>`, left, y, x(c.median())-left, colour)
		add(`<path d="M%.0f %dH%.0f" stroke="%s" stroke-width="2"/>`, x(c.median()), y+8, x(c.p99()), colour)
		add(`<text x="%.0f" y="%d">%.1f</text>`, x(c.p99())+6, y+13, c.median())
	}
	add(`</svg>`)
	return svg.Bytes()
}
