package secrets

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/configfile"
)

func TestReplaceCredentials(t *testing.T) {
	// Each credential stands as «label:value».
	for _, marked := range []string{
		`{"env":{"API_KEY":"«API_KEY:abc»","REGION":"eu-west-1","TOKEN_FILE":"/run/token","MAX_TOKENS":"100","PASSWORD":""}}`,
		`{"env":{"DATABASE":"postgres://me:«DATABASE:p4ssword»@db/x","AUTH":"Bearer «AUTH:abcdef»"}}`,
		`{"env":{"TOKEN":"${TOKEN}","KEY":"${secret:k}","OTHER_TOKEN":"${file:~/token}","A_TOKEN":"[redacted]"}}`,
		`{"env":{"API_KEY":"«API_KEY:ab${cd»","PASSWORD":"«PASSWORD:a${1 x}b»","DB":"postgres://me:«DB:p4ss${word»@db/${NAME}"}}`,
		`{"env":{"API_KEY":"${KEY:-«API_KEY:abc»}","TOKEN":"«TOKEN:sk-abcdefgh»${REST}","DB":"${DB:-postgres://me:«DB:p4ssword»@db/x}"}}`,
		`{"env":{"TOKEN":"${A:-${B:-«TOKEN:ab12»}}","PASSWORD":"${A:-«PASSWORD:a{b}c»}","SECRET":"${A:-«SECRET:ab{12»}","OPTIONS":"${A:-{}}"}}`,
		`{"env":{"TOKEN":"${A}:${B}","API_KEY":"${KEY:-}","SECRET":"${HOME}/credentials","PASSWORD":"$${PASSWORD}","A_TOKEN":"${A:-$${A}}"}}`,
		`{"env":{"MAX_TOKENS":100,"PORT":5432},"args":["--port",5432],"wfmcp":{"config":{"max_tokens":100,"cookie_max_age":60,"secretVersion":2,"key":7}}}`,
		`{"env":{"API_KEY":"«API_KEY:ab12»${SUFFIX}","TOKEN":"${A}«TOKEN:1»${B}«TOKEN:!#»","PASSWORD":"${A}«PASSWORD:/ab12»","KEY":"«KEY:k»${B}"}}`,
		`{"env":{"API_KEY":"«API_KEY:/ab/12»${SUFFIX}","TOKEN":"${A:-«TOKEN:/a/b»${B}}","SECRET":"«SECRET:\\\\a1»${B}","PASSWORD":"«PASSWORD:/a.b c»${B}"}}`,
		`{"env":{"CREDENTIALS":"/run/secrets/${NAME}","SECRET":"${A:-${XDG_DATA_HOME}/a/${B}/c}","TOKEN":"~/${A}/t","MAX_TOKENS":"${N:-4096}"}}`,
		`{"env":{"DATABASE_DSN":"postgresql://${U}:${PW}@${HOST}:5432/app?sslmode=require","DSN":"host=${HOST} user=${U} password=${PW}"}}`,
		`{"env":{"AUTHORIZATION":"Token token=${T}","S3_KEY":"exports/${STAGE}/report.csv","KEY_PREFIX":"mcp:${STAGE}:"}}`,
		`{"env":{"DSN":"postgresql://${U}«DSN::hunter@»${HOST}/app","A_DSN":"host=${H}«A_DSN: password=hunter»","SECRET":"https://h/${A}«SECRET:/a1b2c3d4»"}}`,
		`{"env":{"API_KEY":"«API_KEY:abcd==»${A}","PASSWORD":"«PASSWORD:hunter/»${A}","S3_KEY":"${USER}«S3_KEY::hunter»"}}`,
		`{"headers":{"Authorization":"Bearer «Authorization:ab12»${A}","X-Api-Key":"ApiKey ${KEY}","X-Token":"Basic ${USER}:${PASSWORD}"}}`,
		`{"args":["--token","«token:/a/b»${A}","--api-key=${A}«api-key:ab12»","-H","Authorization: Bearer ${A}","--password","${HOME}/p","${A}/src"]}`,
		`{"args":["-c","API_KEY=«API_KEY:/a/b»${A} TOKEN=\"${A}«TOKEN:ab12»\" PASSWORD=${B} SECRET=$${C} server ${D}/x"]}`,
		`{"url":"https://me:${A}«url:ab12»@${HOST}/mcp?api_key=«url:cd34»${B}&token=${C}«url:/e5»&team=a${D}"}`,
		`{"wfmcp":{"wrappers":[{"plugin":"a","config":{"api_keys":["«api_keys:abc»"]}}],"tools":{"a":{"fixed":{"token":"«token:abc»","n":1}}}}}`,
		`{"headers":{"Authorization":"Bearer «Authorization:abc.def»","X-Region":"us-east-1","X-Api-Key":"Bearer ${KEY}"}}`,
		`{"args":["--api-key","«api-key:abcdef»","--token=«token:ghijkl»","-e","DB_PASSWORD=«DB_PASSWORD:mnopqr»","-e","TOKEN","."]}`,
		`{"args":["--header","Authorization: Bearer «Authorization:abcdef»","--header","Authorization:${AUTH}"]}`,
		`{"args":["-c","API_KEY=«API_KEY:abcdef» DB_PASSWORD='«DB_PASSWORD:a b»' server --token «token:ghijkl»"]}`,
		`{"args":["-lc","export API_KEY=«API_KEY:abcdef»; TOKEN=$(cat token) exec server"]}`,
		`{"command":["run","--password","«password:abcdef»"],"description":"password: not-a-value"}`,
		`{"url":"https://example.com/mcp?api_key=«url:abcdef123456»&team=a"}`,
		`{"oauth":{"clientId":"public-id","clientSecret":"«clientSecret:abcdef»"},"bearer_token_env_var":"MY_TOKEN"}`,
		`{"wfmcp":{"auth":{"plugin":"bearer","config":{"token":"«token:abcdef»"}},"tools":{"get_token":{"description":"Gets a token."}}}}`,
		`{"wfmcp":{"auth":"bearer"},"env_http_headers":{"X-Api-Key":"MY_KEY_VARIABLE"}}`,
	} {
		plain := marked
		for strings.Contains(plain, "«") {
			before, rest, _ := strings.Cut(plain, "«")
			_, rest, _ = strings.Cut(rest, ":")
			plain = before + strings.Replace(rest, "»", "", 1)
		}
		got := ReplaceCredentials([]byte(plain), func(label, value string) string { return "«" + label + ":" + value + "»" })
		if string(got) != marked {
			t.Errorf("got  %s\nwant %s", got, marked)
		}
	}
}

func TestAPluginsNumberStaysANumber(t *testing.T) {
	const entry = `{"env":{"PIN":1234},"wfmcp":{"config":{"db":{"password":1234,"port":5432},"passwords":[1234],"args":["--token",1234],"key":12345678}}}`
	moved := ReplaceCredentials([]byte(entry), func(string, string) string { return "${secret:s}" })
	want := strings.NewReplacer(`"PIN":1234`, `"PIN":"${secret:s}"`, "12345678", `"${number:${secret:s}}"`, "1234", `"${number:${secret:s}}"`).Replace(entry)
	if string(moved) != want {
		t.Errorf("got  %s\nwant %s", moved, want)
	}
	if masked := ReplaceCredentials([]byte(entry), func(string, string) string { return "?" }); strings.ContainsAny(string(masked), "1$") {
		t.Errorf("got %s", masked)
	}
}

func TestUnmovable(t *testing.T) {
	if label, found := Unmovable([]byte(`{"env":{"DB":"${1:-postgres://me:p4ssword@db}"}}`)); !found || label != "DB" {
		t.Errorf("in a shell's variable: got %q, %v", label, found)
	}
	deepest := strings.Repeat("${A:-", 9) + "ab12" + strings.Repeat("}", 9)
	for value, want := range map[string]bool{
		deepest: true, "${A:-${B:-ab12}}": false, "x${A:-y${B:-ab12}}": false,
		"${A:-${B:-}}": false, "${A:-${B}}": false, "${A:-ab12}${B:-cd34}": false, "${A:-$${A}}": false, "$${A:-ab12}": false, "[redacted]": false,
	} {
		label, found := Unmovable(configfile.Marshal(map[string]any{"env": map[string]string{"TOKEN": value, "REGION": value}}))
		if found != want || found && label != "TOKEN" {
			t.Errorf("%s: got %q, %v", value, label, found)
		}
	}
}

func TestABatchTakesNoOtherSecretsName(t *testing.T) {
	load := func() (map[string]string, error) { return map[string]string{"gh.TOKEN": "old"}, nil }
	b := Batch{Load: load}
	got := b.Add("gh", "TOKEN", "old") + b.Add("gh", "TOKEN", "new") + b.Add("gh", "TOKEN", "new") + b.Add("my server", "X Key", "")
	if want := "${secret:gh.TOKEN}${secret:gh-2.TOKEN}${secret:gh-2.TOKEN}${secret:my-server.X-Key}"; got != want || len(b.Values()) != 1 {
		t.Errorf("got %s and %v", got, b.Values())
	}
	isolated := Batch{Load: load, Isolated: true}
	if got := isolated.Add("gh", "TOKEN", "old"); got == "${secret:gh.TOKEN}" {
		t.Error("a caller who guessed a value was given its secret")
	}
}

func TestIsPlaceholder(t *testing.T) {
	for value, want := range map[string]bool{
		"<YOUR_TOKEN>": true, "your-api-key": true, "API_KEY_HERE": true, "sk-...": true, "ghp_xxxxxxxx": true,
		"ghp_yourAbC123": false, "correct horse": false, "somewhere": false,
	} {
		if IsPlaceholder(value) != want {
			t.Errorf("%q: want %v", value, want)
		}
	}
}

// A config must give back exactly what was moved out of it.
func FuzzReplaceCredentials(f *testing.F) {
	f.Add("--token", "Bearer a$b", "postgres://u:p4ssword@h/$${x}")
	f.Add("--token", "a$${b}c${d", "${A:-postgres://u:p4ssword@h}")
	f.Add("", "", "${A:-postgres://u:p{ssword@h}")
	f.Add("--token", "${A:-${B:-ab{12}}}", `${A:-{"token":"abcdefgh"}}`)
	f.Add("-H", "X: $", "API_KEY=${A:-abcdefgh}")
	f.Add("-c", "export API_KEY=abc; TOKEN='$a' server --key $(x)", "")
	f.Fuzz(func(t *testing.T, option, value, other string) {
		entry := configfile.Marshal(map[string]any{"args": []string{option, value, other}, "env": map[string]string{"TOKEN": value, "X": other}})
		if strings.Contains(string(entry), "${secret:") {
			return
		}
		b := Batch{Load: func() (map[string]string, error) { return nil, nil }}
		moved := ReplaceCredentials(entry, func(label, value string) string { return b.Add("s", label, value) })
		back := MapStrings(moved, func(text string) string {
			return config.ReplaceSecrets(config.EscapeLiterals(text), func(name string) (string, bool) {
				value, found := b.Value(name)
				return config.Escape(value), found
			})
		})
		if !json.Valid(moved) || !configfile.Equal(back, MapStrings(entry, config.EscapeLiterals)) {
			t.Errorf("%s became %s, and then %s", entry, moved, back)
		}
	})
}
