package bootstrap

import (
	"embed"
	"io/fs"
)

//go:embed base/*.sh base/*.py
var baseFiles embed.FS

// Base returns the recipe of the image base.
func Base() Recipe {
	files, _ := fs.Sub(baseFiles, "base") // It fails only for a malformed name.
	return Recipe{
		Name: "base",
		Packages: []string{
			"ca-certificates", "curl", "g++", "git", "make", "netbase", "procps",
			"python-is-python3", "python3-dev", "python3-matplotlib", "python3-pandas", "python3-pip", "python3-venv",
		},
		files: files, before: "before.sh", after: "after.sh",
		// Debian's Node is too old for its fetch to use a proxy. It is apart from /usr/local
		// so that conda's OpenSSL and libstdc++ can't take the place of Debian's.
		conda: []string{"nodejs=24"}, condaPrefix: "/opt/node",
	}
}
