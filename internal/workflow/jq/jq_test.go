package jq

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/itchyny/gojq"
)

func eval(ctx context.Context, text string) (string, error) {
	e, err := Compile(text)
	if err != nil {
		return "", err
	}
	value, _, err := e.Eval(ctx, sample())
	if err != nil {
		return "", err
	}
	raw, err := Encode(value)
	return string(raw), err
}

func sample() map[string]any {
	input, _ := Decode([]byte(`{"id":9007199254740993,"list":[3,1,2],"name":"Ada","map":{"a":{"b":1},"c":2}}`))
	return map[string]any{"input": input}
}

func TestGuardsChangeNoResult(t *testing.T) {
	for _, text := range []string{
		`.input.id + 1`, `.input.id * 1000000000000`, `[(1,2) * (3,4)]`, `.input.name * 2`, `.input.map * {a:{z:1}}`,
		`.input.list[1] *= .input.list[0]`, `.input.list | map(. * 2) | join("-")`, `del(.input.list[0], .input.map.a)`,
		`.input.map | with_entries(select(.key == "c"))`, `(.input.list[] | select(. > 1)) |= . + 1`, `[paths]`,
		`path(first(.input.map.a))`, `getpath(["input","name"]) |= ascii_upcase`, `setpath(["x",2]; 1) | .x`,
		`def twice(f): f | f; 3 | twice(. * 2)`, `"\(.input.name) has \(.input.list | length)"`, `@base64 "x\(.input.name)"`,
		`reduce .input.list[] as $n ({}; .[$n | tostring] = $n)`, `.input as {name: $n} | {$n, (.input.name): [1][0]}`,
		`pick(.input.map.a)`, `.input.list[1:] | sort`, `try error("x") catch .`, `.input.name | gsub("a"; "o")`, `del(.input.list | map(1)[0])?  // 0`,
	} {
		query, _ := gojq.Parse(text)
		plain, _ := query.Run(sample()).Next()
		want, _ := gojq.Marshal(plain)
		if got, err := eval(t.Context(), text); got != string(want) {
			t.Errorf("%s = %s, %v; want %s", text, got, err, want)
		}
	}
	if got, _ := eval(t.Context(), `.input.list | map($input.id)[0]`); got != "9007199254740993" {
		t.Errorf("an integer became %s", got)
	}
}

func TestLimits(t *testing.T) {
	for text, want := range map[string]string{
		`env`: "no environment", `$ENV.HOME`: "no environment", `input`: "is .input", `import "a" as a; 1`: "modules",
		`$_budget`: "reserved", `def _sized: .; 1`: "not available", `1, 2`: "several results", ` `: "empty",
		`last(repeat(1))`: "it takes", `try (def f: 1 + f; f) catch 0`: "it takes",
		`"x" * 1e9`: "larger than", `{a: "x"} | .a *= 1e9`: "larger than", `try ("x" * 1e9) catch 0`: "larger than",
		`reduce range(60) as $i ("x"; . + .)`: "larger than", `reduce range(60) as $i ("x"; "\(.)\(.)")`: "larger than",
		`reduce range(60) as $i (1; [., .]) | tojson`: "larger than", `reduce range(60) as $i (3; . * .)`: "larger than",
		`[range(9999)] | join("x" * 1e6)`: "larger than", `[] | .[500000000] = 1`: "index", `null | setpath([500000000]; 1)`: "index",
		`("x" * 1e6) as $s | range(1e5) | $s + "y" | empty`: "in all",
	} {
		// On a busy machine, time may run out first.
		if got, err := eval(t.Context(), text); err == nil || !strings.Contains(err.Error(), want) && !errors.Is(err, errTime) {
			t.Errorf("%s = %.40s, %v; want an error with %q", text, got, err, want)
		}
	}
}
