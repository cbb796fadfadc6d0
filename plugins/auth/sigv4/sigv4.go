// Package sigv4 is the auth plugin that signs requests with AWS Signature Version 4.
package sigv4

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/auth"
)

const algorithm = "AWS4-HMAC-SHA256"

type signer struct {
	Region  string `json:"region"`
	Service string `json:"service"`
	ID      string `json:"access_key_id"`
	Secret  string `json:"secret_access_key"`
	Token   string `json:"session_token"`
}

// Setup asks at login for keys that the config does not give.
func Setup(s *auth.Scheme) error {
	var config signer
	err := pdk.Config(&config)
	s.Ask([]auth.Field{
		{Name: "id", Label: "Access key ID", Value: config.ID},
		{Name: "secret", Label: "Secret access key", Secret: true, Value: config.Secret},
		{Name: "token", Label: "Session token", Secret: true, Optional: true, Value: config.Token},
	}, func(_ *auth.Call, v auth.Values) (*auth.Credential, error) {
		return &auth.Credential{Sign: auth.SignDigest, Carry: signer{config.Region, config.Service, v["id"], v["secret"], v["token"]}}, nil
	})
	s.Sign = func(r *auth.Request) (map[string]string, error) {
		var keys signer
		if err := r.Carry(&keys); err != nil {
			return nil, err
		}
		return keys.sign(r, time.Now())
	}
	return err
}

func (s signer) sign(r *auth.Request, now time.Time) (map[string]string, error) {
	target, err := url.Parse(r.URL)
	if err != nil { // its text would repeat the URL
		return nil, errors.New("the request's URL is malformed")
	}
	stamp := now.UTC().Format("20060102T150405Z")
	added := map[string]string{"x-amz-date": stamp}
	if s.Token != "" {
		added["x-amz-security-token"] = s.Token
	}
	if s.Service == "s3" || s.Service == "aoss" {
		added["x-amz-content-sha256"] = r.BodySHA256
	}
	// Only what AWS requires, since a proxy may rewrite the other headers.
	signed := map[string]string{"host": r.Host}
	for name, value := range r.Headers {
		if name == "content-type" || strings.HasPrefix(name, "x-amz-") {
			signed[name] = value
		}
	}
	maps.Copy(signed, added)
	names, fields := slices.Sorted(maps.Keys(signed)), ""
	for _, name := range names {
		fields += name + ":" + strings.Join(strings.Fields(signed[name]), " ") + "\n"
	}
	list := strings.Join(names, ";")
	canonical := sha256.Sum256([]byte(strings.Join([]string{r.Method, s.path(target), query(target), fields, list, r.BodySHA256}, "\n")))

	parts := []string{stamp[:8], s.Region, s.Service, "aws4_request"}
	scope, key := strings.Join(parts, "/"), []byte("AWS4"+s.Secret)
	for _, part := range append(parts, strings.Join([]string{algorithm, stamp, scope, hex.EncodeToString(canonical[:])}, "\n")) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	added["authorization"] = algorithm + " Credential=" + s.ID + "/" + scope + ", SignedHeaders=" + list + ", Signature=" + hex.EncodeToString(key)
	return added, nil
}

// path is normalised and escaped twice for every service but S3.
func (s signer) path(u *url.URL) string {
	text := u.Path
	if s.Service != "s3" {
		if text = path.Clean("/" + u.EscapedPath()); text != "/" && strings.HasSuffix(u.Path, "/") {
			text += "/"
		}
	}
	return strings.ReplaceAll(escape(cmp.Or(text, "/")), "%2F", "/")
}

func query(u *url.URL) string {
	var pairs [][]string
	for name, values := range u.Query() {
		for _, value := range values {
			pairs = append(pairs, []string{escape(name), escape(value)})
		}
	}
	slices.SortFunc(pairs, slices.Compare)
	joined := make([]string, len(pairs))
	for i, pair := range pairs {
		joined[i] = pair[0] + "=" + pair[1]
	}
	return strings.Join(joined, "&")
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
