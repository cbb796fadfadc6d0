package sigv4

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/wfmcp/wfmcp/pdk/auth"
)

const emptyBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// The signatures for the service "service" were compared with AWS's signing test
// suite, in awslabs/aws-c-auth; each names its case. Those for IAM and S3 were
// compared only with what other implementations expect.
func TestPublishedExamples(t *testing.T) {
	suite := signer{"us-east-1", "service", "AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", ""}
	iam, session := suite, suite
	iam.Service, session.Token = "iam", "6e86291e8372ff2a2260956d9b8aae1d763fbf315fa00fa31553b73ebf194267"
	s3 := signer{"us-east-1", "s3", "AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", ""}
	const host = "https://example.amazonaws.com"
	for _, c := range []struct {
		signer
		method, url, contentType, signature string
	}{
		{suite, "GET", host + "/", "", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},                             // get-vanilla
		{suite, "GET", host + "/example/..", "", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},                   // get-relative-normalized
		{suite, "POST", host + "/", "", "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"},                            // post-vanilla
		{suite, "GET", host + "/?Param2=value2&Param1=value1", "", "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500"}, // get-vanilla-query-order-key-case
		{suite, "GET", host + "//example//", "", "9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84"},                   // get-slashes-normalized
		{suite, "GET", host + "/?ሴ=bar", "", "2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04"},                       // get-vanilla-utf8-query
		{session, "GET", host + "/", "", "07ec1639c89043aa0e3e2de82b96708f198cceab042d4a97044c66dd9f74e7f8"},                           // get-vanilla-with-session-token
		{iam, "GET", "https://iam.amazonaws.com/?Action=ListUsers&Version=2010-05-08", "application/x-www-form-urlencoded; charset=utf-8",
			"5d672d79c15b13162d9279b0855cfba6789a8edb4c82c400e06b5924a6f2b5d7"},
		{s3, "GET", "https://examplebucket.s3.amazonaws.com/?lifecycle", "", "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"},
		{s3, "GET", "https://examplebucket.s3.amazonaws.com/?max-keys=2&prefix=J", "", "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"},
	} {
		u, _ := url.Parse(c.url)
		r := &auth.Request{Method: c.method, URL: c.url, Host: u.Host, BodySHA256: emptyBody, Headers: auth.Values{"user-agent": "wfmcp"}}
		if c.contentType != "" {
			r.Headers["content-type"] = c.contentType
		}
		at := time.Date(2015, 8, 30, 12, 36, 0, 0, time.UTC)
		if c.Service == "s3" {
			at = time.Date(2013, 5, 24, 0, 0, 0, 0, time.UTC)
		}
		if headers, err := c.sign(r, at); err != nil || !strings.HasSuffix(headers["authorization"], "Signature="+c.signature) {
			t.Errorf("%s %s: got %v, %v", c.method, c.url, headers, err)
		}
	}
}

func TestAnEscapedPathIsEscapedAgain(t *testing.T) {
	u, _ := url.Parse("https://example.com/runtimes/arn%3Aaws%2Fx/invocations")
	if got := (signer{Service: "bedrock-agentcore"}).path(u); got != "/runtimes/arn%253Aaws%252Fx/invocations" {
		t.Error(got)
	}
}
