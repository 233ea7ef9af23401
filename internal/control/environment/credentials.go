package environment

import (
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// credentialNames is tier 0: the names that no setting, image or caller can put
// in a sandbox. Case doesn't matter. A * stands for any text, and *_X also
// matches X alone.
var credentialNames = []string{
	// Databases and queues.
	"*_DATABASE_URL", "*_DATABASE_URI", "*_DB_URL", "*_DSN", "*_CONNECTION_STRING", "*_DB_PASS", "PGPASSFILE", "MYSQL_PWD",
	"*_POSTGRES_URL", "*_MYSQL_URL", "*_REDIS_URL", "*_MONGODB_URI", "*_MONGODB_URL", "*_MONGO_URI", "*_MONGO_URL", "*_AMQP_URL",
	// Clouds and stores.
	"AWS_*", "AZURE_*", "*_CREDENTIALS", "*_ACCESS_KEY", "*_ACCESS_KEY_ID", "KUBECONFIG", "DOCKER_AUTH_CONFIG",
	// Model providers and other APIs.
	"*_API_KEY", "*_API_KEYS", "*_APIKEY", "*_TOKEN", "*_SECRET", "*PASSWORD", "*_PASSWD", "*_PASSPHRASE",
	// Keys.
	"*_SECRET_KEY", "SECRET_KEY_BASE", "*_PRIVATE_KEY", "*_SIGNING_KEY", "*_ENCRYPTION_KEY", "SSH_AUTH_SOCK",
	// Glovebox's own.
	"GLOVEBOX_*",
}

func (b *Builder) isCredential(name string) bool {
	upper := strings.ToUpper(name)
	return slices.Contains(b.ownSecrets, name) || slices.ContainsFunc(credentialNames, func(pattern string) bool {
		if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
			return strings.HasSuffix("_"+upper, suffix)
		}
		if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
			return strings.HasPrefix(upper, prefix)
		}
		return upper == pattern
	})
}

func (b *Builder) refuseCredential(name string) error {
	if b.isCredential(name) {
		return sandbox.ErrRejected.Errorf("%.80q is a name kept for credentials, and no credential may enter a sandbox; leave it out", name)
	}
	return nil
}
