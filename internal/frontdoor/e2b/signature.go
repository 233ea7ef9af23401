package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

func isSigned(r *http.Request) bool { return r.URL.Query().Has("signature") }

// byTokenOrSignature authenticates a transfer. A signed URL is a credential for its one path and operation.
func (d *door) byTokenOrSignature(r *http.Request) (auth.Principal, error) {
	if !isSigned(r) {
		return d.byToken(r)
	}
	operation := "read"
	if r.Method == http.MethodPost || r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") == http.MethodPost {
		operation = "write"
	}
	signature, err := parseSignature(r.URL.Query(), operation, time.Now())
	if err != nil {
		return auth.Principal{}, err
	}
	return d.Tokens.AuthenticateSignature(r, signature)
}

// parseSignature reads what a URL claims: the SHA-256 of PATH:OPERATION:USER:TOKEN, and perhaps :EXPIRY.
func parseSignature(query url.Values, operation string, now time.Time) (signature auth.Signature, _ error) {
	encoded, known := strings.CutPrefix(query.Get("signature"), "v1_")
	digest, err := base64.RawStdEncoding.Strict().DecodeString(encoded)
	if !known || err != nil || len(digest) != sha256.Size {
		return signature, fault.Unauthenticated.Errorf("the signature is malformed; use the URL just as uploadUrl or downloadUrl returned it")
	}
	// With a colon in the user, the text that was signed for one path could be split into another.
	if err := checkUser(query.Get("username")); err != nil {
		return signature, err
	}
	if _, err := locate(query.Get("path")); err != nil {
		return signature, err
	}
	signature = auth.Signature{Before: query.Get("path") + ":" + operation + ":" + query.Get("username") + ":", Digest: [sha256.Size]byte(digest)}
	if !query.Has("signature_expiration") {
		return signature, nil
	}
	expiry, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
	if err != nil {
		return auth.Signature{}, fault.Unauthenticated.Errorf("signature_expiration is not a whole number; give useSignatureExpiration in whole seconds")
	} else if expiry < now.Unix() {
		return auth.Signature{}, fault.Unauthenticated.Errorf("the signature is expired; sign the URL again")
	}
	signature.After = ":" + strconv.FormatInt(expiry, 10)
	return signature, nil
}
