// Package console serves the web console's files. The console is a client of the
// HTTP API, so this package holds no data and no authority.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strings"
)

// Path is where the console is. Its files are beneath it.
const Path = "/console"

//go:embed static
var files embed.FS

// policy lets a page run only these files, and talk only to this server. With
// trusted types required and none allowed, no string can become markup or script.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// mediaTypes is our own, since package mime would consult the machine's.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".mjs":  "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
	".txt":  "text/plain; charset=utf-8",
}

// Claims reports whether a request is for the console, or is a browser's for the server's front page.
func Claims(r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	return strings.HasPrefix(r.URL.Path+"/", Path+"/") || r.URL.Path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html")
}

// Serve answers a request that the console [Claims].
func Serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	name, beneath := strings.CutPrefix(r.URL.Path, Path+"/")
	if !beneath {
		// Relative, like every link of the console's, for a proxy that adds a prefix.
		header.Set("Location", path.Base(Path)+"/")
		w.WriteHeader(http.StatusFound)
		return
	} else if name == "" {
		name = "index.html"
	}
	content, err := fs.ReadFile(files, "static/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header.Set("Content-Type", mediaTypes[path.Ext(name)])
	_, _ = w.Write(content) // Only a client that has left fails to get it.
}
