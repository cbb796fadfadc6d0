package redact

import (
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Keys are put together here, so that no scanner takes this file for a leak.
var (
	ownToken  = "wfmcp_" + strings.Repeat("0f", 32)
	githubKey = "ghp_" + strings.Repeat("a1B", 12)
	webToken  = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"
)

// hidden has texts in which «…» marks what must go.
var hidden = []string{
	"a «" + ownToken + "» b", `line\n«` + githubKey + "»", "x%3D«" + githubKey + "»", "see «" + webToken + "».",
	"\x1b[32m«" + githubKey + "»\x1b[0m", "\x1b[36mtoken\x1b[0m\x1b[2m=\x1b[0m«abc» x", "a \x1b[01;31m\x1b[K«ghp_\x1b[m\x1b[K" + githubKey[4:] + "»",
	"done\x1b[1G«" + githubKey + "»\x1b[2Cx", "\x1b[?25l\x1b[2J«" + githubKey + "»\x1b[?25h", "API_KEY=«/a1B/c2D+e3Fg4h5»",
	"«AKIA" + "IOSFODNN7EXAMPLE»", "«sk-" + "ant-api03-abcdefghijklmnopqrst»", "«xoxb-" + "1234-5678-abcdef»",
	"https://hooks.slack.com/services/«T0000/B0000/XXXXXXXXXXXXXXXX»",
	"-----BEGIN RSA PRIVATE KEY-----«\nMIIE\nabc=\n»-----END RSA PRIVATE KEY-----",
	"postgres://u:«hunter2»@db/x", "redis://:«p@ss»@db:6379", "amqp://u:«a/b#c»@db/x", `https:\/\/u:«pw»@h\/`,
	"https://«" + githubKey + "»@github.com/a", "https://«0a1b2c3d4e5f6a7b8c9d0e1f»@sentry.example/1", "root:«pw»@tcp(db)/x",
	"https://h/?a=1&api_key=«abc»&b=2", "https://h/?key=«abc»&sig=«d%2F»", "Server=db;Password=«pw»;User=u",
	"curl -H 'Authorization: «Bearer abc»' h", "Authorization: «Token a b»\nAccept: */*", "Cookie: «a=1; b=2»",
	"sent Bearer «abc-123».", "Basic «dXNlcjpwYXNz»", `curl -H "X-Api-Key: «abc»" -u me:«pw» h`,
	"run --token «abc» --verbose", "run --key=«abc» x", `run --password "«a b»" x`, "PGPASSWORD=«pw» psql", "export STRIPE_KEY='«a b»'",
	"aws_secret_access_key = «abc/def»", "db:\n  password: «correct horse»\n  user: u", "<password>«pw»</password>",
	`{"password": "«a\"b»", "user": "u"}`, `{'api_key': '«abc»'}`, `{"key":"«a1b2c3d4e5f6a7b8c9d0e1»"}`,
	`[{"name":"API_KEY","value":"«abc»"},{"name":"HOME","value":"/h"}]`, `[{"value":"/h","name":"HOME"},{"Value":"«abc»","Key":"db_password"}]`,
	"- name: API_KEY\n  value: «abc»\n- name: MODE\n  value: fast", `["--token", "«abc»", "x"]`, `[["X-Api-Key","«abc»"]]`,
}

var plain = []string{
	"", "the bearer of bad news", "Bearer authentication", `Bearer error="invalid_token"`, "Basic training",
	"cannot read the token: permission denied", "token = next()", "token:ci has expired", "if token == other", "https://h:8080/a@b", "ssh://git@host/x",
	"http://[::1]:80/a@b", `{"max_tokens": 100, "key": "PROJ-12", "author": "a", "secret": false, "nextPageToken": "p"}`,
	`{"required":["password","user"]}`, `["token=","x"]`, "--token-file /run/t", "docker run -u 1000:1000 x", "TOKEN=${TOKEN} PWD=/tmp",
	"task-management-and-other-long-words", "wfmcp_source_call", "Authorization: Bearer ${KEY}", "password: " + Mark,
	`config.yaml:9: mcpServers.a.env.API_KEY: the secret "a" is not set`, "config.yaml:9: mcpServers.a.env.PASSWORD: cannot read the file",
}

func split(marked string) (text, want string) {
	text = strings.NewReplacer("«", "", "»", "").Replace(marked)
	for part := range strings.SplitSeq(marked, "»") {
		before, _, found := strings.Cut(part, "«")
		want += before
		if found {
			want += Mark
		}
	}
	return text, want
}

func quoted(s string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always encodes
	return strings.TrimSpace(out.String())
}

func TestText(t *testing.T) {
	for _, marked := range slices.Concat(hidden, plain) {
		text, want := split(marked)
		for depth := range 3 { // the same must go from JSON inside strings
			if got := Text(text); got != want {
				t.Errorf("depth %d: %s\n got %s\nwant %s", depth, text, got, want)
			}
			if again := Text(want); again != want {
				t.Errorf("%s became %s", want, again)
			}
			if strings.Contains(text, `\/`) || strings.Contains(text, `line\n`) {
				break
			}
			text, want = quoted(text), quoted(want)
		}
	}
}

func TestJSONStaysJSON(t *testing.T) {
	text, want := `{"pin":1234,"credentials":{"a":["}"]},"n":1}`, `{"pin":"[redacted]","credentials":"[redacted]","n":1}`
	for range 3 {
		if got := Text(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		text, want = quoted(text), quoted(want)
	}
}

func TestPartial(t *testing.T) {
	for _, marked := range []string{"a «wfmcp_0f0f»", "postgres://u:«hunt»", "Bearer «abc»", `{"password":"«ab»`, "«eyJhbGci»"} {
		text, want := split(marked)
		if got := Partial(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}

func TestSecretVariable(t *testing.T) {
	for want, variables := range map[bool][]string{
		true: {
			"GITHUB_TOKEN=x1", "AWS_SECRET_ACCESS_KEY=/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "AWS_ACCESS_KEY_ID=a", "PGPASSWORD=1234",
			"DATABASE_URL=postgres://u:p@db/x", "FOO=" + githubKey, "OPENAI_KEY=a", "MYSQL_PWD=a", "npm_config__authToken=a", "GH_PAT=a",
			"WFMCP_STORE_KEY=a", "X=" + ownToken, "BW_SESSION=a", "SECRET_URL=https://h/a", "OTEL_EXPORTER_OTLP_HEADERS=api-key=a", "JAVA_OPTS=-Ddb.password=a",
			"AWS_SECRET_ACCESS_KEY=/KEYc1abcdefghijklmnopqrstuv/wxyz0123456", "DB_PASSWORD=/x9$k.q2!",
		},
		false: {
			"AWS_PROFILE=work", "KUBECONFIG=/h/.kube/config", "SSH_AUTH_SOCK=/tmp/ssh-X/agent.1", "PWD=/", "OLDPWD=/tmp", "PATH=/bin:/a/token",
			"XAUTHORITY=/h/.Xauthority", "GIT_AUTHOR_NAME=Pat", "TOKENIZERS_PARALLELISM=false", "GOOGLE_APPLICATION_CREDENTIALS=/h/key.json",
			`GOOGLE_APPLICATION_CREDENTIALS=C:\key.json`, "GOOGLE_APPLICATION_CREDENTIALS=key.json", "AWS_SHARED_CREDENTIALS_FILE=creds",
			"DATABASE_URL=postgres://u@db/x", "MAX_TOKENS=100", "GIT_CONFIG_KEY_0=user.name", "GIT_ASKPASS=ask", "USE_AUTH=true", "GITHUB_TOKEN=",
			"PASSWORD_STORE_DIR=p", "SSH_KEY=~/.ssh/id", "DBUS_SESSION_BUS_ADDRESS=unix:path=/run/bus,guid=0a1b2c3d4e5f6a7b8c9d0e1f",
			"LS_COLORS=di=01;34:*.key=00;31", "KEYBOARD=us", "XDG_SESSION_ID=2", "SSH_KEY=/Users/Al/My Keys/ID", "TLS_KEY=/certs/client-1",
		},
	} {
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			if SecretVariable(name, value) != want {
				t.Errorf("%s: want %v", variable, want)
			}
		}
	}
}

func TestGeneratedKeysAreNoPaths(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, size := range []int{12, 18, 30, 32} {
		raw := make([]byte, size)
		for range 2000 {
			_, _ = random.Read(raw) // it never fails
			key := "/" + base64.StdEncoding.EncodeToString(raw)[1:]
			if !SecretVariable("API_KEY", key) {
				t.Errorf("%s is taken for a path", key)
			}
		}
	}
}

func TestOwnToken(t *testing.T) {
	if !OwnToken(ownToken) || !OwnToken("wfmcp_ Bearer "+ownToken) || OwnToken(ownToken[:40]) || OwnToken(githubKey) {
		t.Error("wrong answer")
	}
}

func TestArgs(t *testing.T) {
	for _, marked := range []string{
		"--key|«a b»|--port|80", "--api-key=«a b»", "-e|DB_PASSWORD=«a b»", "--env=DB_PASSWORD=«a b»", "-u|me:«a b»",
		"--header|X-Team: «a b»|-H|Accept: */*", "--header=Authorization:«Bearer a»", "--header|Authorization: Bearer ${KEY}",
		`--config|{"searchApiKey": "«abc»"}`, `--config="{\"searchApiKey\": \"«abc»\"}"`, "postgres://u:«pw»@db/x?a=b",
		"--no-auth|--verbose", "--token-file|t", "--key|./tls.key", "--max-tokens|100", "--token|${TOKEN}", "-u|https://h",
		"-c|API_KEY=«abc» DB_PASSWORD='«a b;»' node server.js", "-lc|export API_KEY=«abc»; exec server", "-c|password=«a b»",
		"-c|API_KEY=$(pass show key) server", "-c|export API_KEY=$KEY; server",
	} {
		text, want := split(marked)
		if got := strings.Join(Args(strings.Split(text, "|")), "|"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

// A scan that took quadratic time over these would outlast the test's timeout.
func TestRepetitiveInput(t *testing.T) {
	for _, unit := range []string{
		"eyJ-", "a://b:", `\`, "token=", `"value":[`, `"value":"x","name":"token",`, "-u=", "-u ", "Bearer ", " ", "key=", "TOKEN=./",
		"-----BEGIN PRIVATE KEY", `"token":[\`, "@tcp(", "token = (", `\n`, "sk-", "Basic%20", "Bearer%20realm=", `PWD="`, "a:", "-u '", `"token":[\\`,
	} {
		text := strings.Repeat(unit, 1<<20/len(unit)) + "; " + ownToken
		if strings.Contains(Text(text), ownToken) {
			t.Errorf("the token after many of %q stayed", unit)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, marked := range slices.Concat(hidden, plain) {
		text, _ := split(marked)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		Partial(text)
		if got, _ := (&JSON{MaxDepth: 8}).Append(nil, []byte(text)); !json.Valid(got) {
			t.Fatalf("%q is not JSON", got)
		}
		Args(strings.Split(text, " "))
		end := 0
		for _, m := range Find(text) {
			if m.Start < end || m.End <= m.Start || m.End > len(text) {
				t.Fatalf("bad match %+v", m)
			}
			end = m.End
		}
		// The text itself may hold the token as a part of a longer word.
		if got := Text(text + " " + ownToken); strings.HasSuffix(got, ownToken) {
			t.Fatalf("the token stayed in %q", got)
		}
	})
}

func BenchmarkText(b *testing.B) {
	text := strings.Repeat(`{"id":12345,"title":"Fix the parser for long lines","url":"https://example.com/a/b?c=d","labels":["bug"]},`, 10_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		Text(text)
	}
}

func TestJSON(t *testing.T) {
	for _, marked := range []string{
		`{"url":"postgres://u:«pw»@db/x","body":"{\"password\":\"«pw»\"}","n":9007199254740993}`,
		`[{"name":"API_KEY","value":"«a»"},{"name":"HOME","value":"/h"},{"value":"«b»","key":"Authorization","x":1}]`,
		`{"args":["--token","«a b»","-e","DB_PASSWORD=«a b»","x"],"required":["password","user"],"headers":[["X-Api-Key","«a»"]]}`,
		`{"key":"PROJ-12","STRIPE_KEY":"«a»","max_tokens":5,"«` + githubKey + `»":true}`,
	} {
		text, want := split(marked)
		if got, whole := (&JSON{MaxDepth: 8}).Append(nil, []byte(text)); string(got) != want || !whole {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
