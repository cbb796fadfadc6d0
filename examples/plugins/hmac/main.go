// Command hmac is an auth plugin that signs each request with a shared key:
// X-Signature is the hex HMAC-SHA256 of "TIMESTAMP\nMETHOD\nURL\nBODY".
package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/auth"
)

func main() {}

func init() {
	auth.Register("hmac", func(s *auth.Scheme) error {
		var config struct{ Key string }
		err := pdk.Config(&config)
		// Without a key in the config, `wfmcp login` asks for one.
		s.Ask([]auth.Field{{Name: "key", Label: "Signing key", Secret: true, Value: config.Key}},
			func(_ *auth.Call, v auth.Values) (*auth.Credential, error) {
				return &auth.Credential{Sign: auth.SignBody, Carry: v["key"]}, nil
			})
		s.Sign = func(r *auth.Request) (map[string]string, error) {
			var key string
			err := r.Carry(&key)
			now, mac := fmt.Sprint(time.Now().Unix()), hmac.New(sha256.New, []byte(key))
			fmt.Fprintf(mac, "%s\n%s\n%s\n%s", now, r.Method, r.URL, r.Body)
			return map[string]string{"X-Timestamp": now, "X-Signature": hex.EncodeToString(mac.Sum(nil))}, err
		}
		return err
	})
}
