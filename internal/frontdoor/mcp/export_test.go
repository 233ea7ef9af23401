package mcp

import (
	"bytes"
	"errors"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"testing"
)

func TestImagesAreKnownByTheirBytes(t *testing.T) {
	var asPNG, asJPEG, asGIF, wide bytes.Buffer
	dot := image.NewGray(image.Rect(0, 0, 1, 1))
	if err := errors.Join(png.Encode(&asPNG, dot), jpeg.Encode(&asJPEG, dot, nil), gif.Encode(&asGIF, dot, nil),
		png.Encode(&wide, image.NewGray(image.Rect(0, 0, maxImageSide+1, 1)))); err != nil {
		t.Fatal(err)
	}
	for content, want := range map[string]string{
		asPNG.String(): "image/png", asJPEG.String(): "image/jpeg", asGIF.String(): "image/gif",
		wide.String(): "", asPNG.String()[:12]: "", "<svg/>": "", "": "",
	} {
		if got, err := asImage([]byte(content)); (err != nil) != (want == "") || err == nil && got.MIMEType != want {
			t.Errorf("%.20q is %+v (%v), want %q", content, got, err, want)
		}
	}
}
