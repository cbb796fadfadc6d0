package redact

import "strings"

func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return isLower(c) || isUpper(c) }
func isAlnum(c byte) bool  { return isLetter(c) || isDigit(c) }
func isHex(c byte) bool    { return isDigit(c) || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F' }
func isBlank(c byte) bool  { return c == ' ' || c == '\t' }
func isQuote(c byte) bool  { return c == '"' || c == '\'' || c == '`' }

func isBase64URL(c byte) bool { return isAlnum(c) || c == '-' || c == '_' }
func isBase64(c byte) bool    { return isAlnum(c) || c == '+' || c == '/' || c == '=' }
func isNameByte(c byte) bool  { return isBase64URL(c) || c == '.' }

// isTokenByte accepts what RFC 6750 allows in a bearer token, and the few more that issuers use.
func isTokenByte(c byte) bool {
	return isNameByte(c) || isBase64(c) || c == '~' || c == '|' || c == '%' || c == ':' || c == '!'
}

// skip returns the first index from i on whose byte is not accepted.
func skip(s string, i int, accept func(byte) bool) int {
	for i < len(s) && accept(s[i]) {
		i++
	}
	return i
}

func all(s string, accept func(byte) bool) bool { return s != "" && skip(s, 0, accept) == len(s) }

func isName(s string) bool { return len(s) <= maxName && all(s, isNameByte) }

func isNumber(s string) bool {
	whole, fraction, hasPoint := strings.Cut(strings.TrimPrefix(s, "-"), ".")
	return all(whole, isDigit) && (!hasPoint || all(fraction, isDigit))
}

func isVariableName(s string) bool {
	return all(s, func(c byte) bool { return isUpper(c) || isDigit(c) || c == '_' })
}

func isKeyword(s string) bool {
	if len(s) > len("undefined") {
		return false
	}
	switch strings.ToLower(s) {
	case "true", "false", "null", "nil", "none", "undefined", "yes", "no", "on", "off", "0", "1":
		return true
	}
	return false
}

// isReference reports whether s only names a variable, as $NAME and ${NAME} do.
// One with a default, ${NAME:-value}, may hold a credential.
func isReference(s string) bool {
	if inner, ok := strings.CutPrefix(s, "${"); ok {
		return strings.IndexByte(inner, '}') == len(inner)-1 && inner != "" && !strings.Contains(inner, ":-")
	}
	name, ok := strings.CutPrefix(s, "$")
	return ok && isVariableName(name) && !isDigit(name[0])
}

// RootFolders are the usual first steps of an absolute path, as a regular expression's alternatives.
const RootFolders = "app|data|etc|home|media|mnt|nix|opt|private|root|run|secrets|srv|tmp|usr|var|workspace|Applications|Library|Users|Volumes"

// isPath reports whether s looks like the path of a file.
func isPath(s string) bool {
	for _, start := range [...]string{"~/", "./", "../", `.\`, `\\`} {
		if strings.HasPrefix(s, start) {
			return true
		}
	}
	for _, extension := range [...]string{".json", ".pem", ".key", ".p12", ".yaml", ".yml"} {
		if strings.HasSuffix(s, extension) {
			return true
		}
	}
	if len(s) > 3 && isLetter(s[0]) && s[1] == ':' && (s[2] == '\\' || s[2] == '/') {
		return true
	}
	rest, isAbsolute := strings.CutPrefix(s, "/")
	if !isAbsolute || !strings.ContainsAny(rest, "/.") {
		return false
	}
	// One key in 64 that is written in base64 starts with a slash, so that alone says too little.
	for folder := range strings.SplitSeq(RootFolders, "|") {
		if strings.HasPrefix(rest, folder+"/") {
			return true
		}
	}
	return all(rest, func(c byte) bool { return c == '/' || isNameByte(c) && !isUpper(c) })
}

// looksRandom reports whether s could be a generated key, rather than words or a path.
func looksRandom(s string) bool {
	const shortest = 20
	if len(s) < shortest || !all(s, isBase64URL) && !all(s, isBase64) {
		return false
	}
	// Words and dates change between letters and digits, or between cases, less often.
	changes := 0
	for i := 1; i < len(s); i++ {
		a, b := s[i-1], s[i]
		if isAlnum(a) && isAlnum(b) && (isDigit(a) != isDigit(b) || isLower(a) && isUpper(b)) {
			changes++
		}
	}
	return changes*5 >= len(s)
}
