package embedded

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/glovebox-sh/glovebox/internal/baseimage"
)

// buildVariables say where the cache and the user's conda settings are, and whom micromamba trusts.
var buildVariables = slices.Concat(aptVariables, []string{
	"HOME", "XDG_CACHE_HOME", "TMPDIR", "HTTPS_PROXY", "NO_PROXY",
	"CONDARC", "MAMBARC", "CONDA_CHANNEL_ALIAS", "CONDA_SSL_VERIFY", "MAMBA_CHANNEL_ALIAS", "MAMBA_SSL_VERIFY",
	"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE",
})

// BuildBase has the node's program build the image base, unless that is cached and
// rebuild is false. It returns the tarball's path, and writes each step to progress as a line.
func BuildBase(ctx context.Context, programs string, rebuild bool, progress io.Writer) (string, error) {
	if !supported {
		return "", errors.New("the image can be built only on Linux; run this on Debian or a relative, such as Ubuntu, with --server or --output")
	}
	return runJob(ctx, programs, buildVariables, progress, baseimage.BuildCommand, strconv.FormatBool(rebuild))
}
