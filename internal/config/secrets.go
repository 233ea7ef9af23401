package config

import (
	"fmt"
	"iter"
)

// SecretReferences yields each setting that may name a secret, by its dotted name.
// The variables among them are kept out of sandboxes, so a new one must be listed here.
func (s *Settings) SecretReferences() iter.Seq2[string, *string] {
	return func(yield func(string, *string) bool) {
		more := yield("database.url", &s.Database.URL) &&
			yield("artifacts.s3.access_key_id", &s.Artifacts.S3.AccessKeyID) &&
			yield("artifacts.s3.secret_access_key", &s.Artifacts.S3.SecretAccessKey)
		for i := range s.Registries {
			more = more && yield(fmt.Sprintf("registries[%d].password", i), &s.Registries[i].Password)
		}
		for i := range s.Approvals.Webhooks {
			setting, webhook := fmt.Sprintf("approvals.webhooks[%d]", i), &s.Approvals.Webhooks[i]
			more = more && yield(setting+".url", &webhook.URL) && yield(setting+".secret", &webhook.Secret)
		}
	}
}
