package e2b

// addUnsupportedRoutes names the feature behind each of E2B's routes that we lack.
// None answers 404 or 409, which the SDKs take to mean that there was nothing to do.
func (d *door) addUnsupportedRoutes() {
	const keepFiles = "download the files that must last, and upload them to a new sandbox"
	for _, missing := range []struct {
		feature, instead string
		patterns         []string
	}{
		{"pausing and resuming sandboxes", "give the sandbox a longer timeout", []string{"/sandboxes/{id}/pause", "/sandboxes/{id}/resume"}},
		{"snapshots", keepFiles, []string{"/sandboxes/{id}/snapshots", "/snapshots"}},
		{"forking sandboxes", keepFiles, []string{"/sandboxes/{id}/fork"}},
		{"metrics of a sandbox", "read /proc with a command", []string{"/sandboxes/{id}/metrics", "GET /sandboxes/metrics"}},
		{"logs of a sandbox", "read its audit trail, at /v1/sandboxes/{id}/events", []string{"/sandboxes/{id}/logs", "/v2/sandboxes/{id}/logs"}},
		{"updating a sandbox's network", "give the network options when you create it", []string{"/sandboxes/{id}/network"}},
		{"templates or snapshots, whether to build, tag or delete them", "import an image, and name it in a class and a configuration", []string{
			"/templates", "/templates/", "/v2/templates", "/v2/templates/", "/v3/templates", "/v3/templates/",
		}},
		{"volumes", keepFiles, []string{"/volumes", "/volumes/", "/volumecontent/{id}/{what}"}},
		{"secrets", "no credential enters a sandbox", []string{"/secrets", "/secrets/"}},
	} {
		for _, pattern := range missing.patterns {
			d.handleAPI(pattern, "", func(*call) error { return unsupported(missing.feature, missing.instead) })
		}
	}
	other := func(c *call) error {
		return unsupported("the route "+quoted(c.Request.Method+" "+c.Request.URL.Path), "docs/e2b.md lists what it does")
	}
	for _, pattern := range []string{"/sandboxes", "/sandboxes/", "/v2/sandboxes", "/v2/sandboxes/"} {
		d.handleAPI(pattern, "", other)
	}
	for _, service := range []string{"/process.Process/", "/filesystem.Filesystem/"} {
		d.mux.Handle(service, route{authenticate: d.byToken, serve: other, refuse: refuseAsRPC})
	}
}
