package redact

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A cardRange is the numbers that one network gives out.
type cardRange struct {
	// The first four digits lie from low to high.
	low, high string
	lengths   []int
}

// cardRanges is never changed. It leaves out the rare lengths, where a match would
// more often be an id.
var cardRanges = [...]cardRange{
	{"4000", "4999", []int{13, 16}}, // Visa
	{"5100", "5599", []int{16}},     // Mastercard
	{"2221", "2720", []int{16}},
	{"2200", "2204", []int{16}}, // Mir
	{"3400", "3499", []int{15}}, // American Express
	{"3700", "3799", []int{15}},
	{"6011", "6011", []int{16}}, // Discover
	{"6440", "6599", []int{16}},
	{"3528", "3589", []int{16}},     // JCB
	{"3000", "3059", []int{14, 16}}, // Diners Club
	{"3600", "3699", []int{14, 16}},
	{"3800", "3999", []int{14, 16}},
	{"6200", "6299", []int{16, 19}}, // UnionPay
}

// cardLayouts are the sizes of the groups in which numbers are printed, longest
// first. It is never changed.
var cardLayouts = [...][]int{{4, 4, 4, 4, 3}, {4, 4, 4, 4}, {4, 6, 5}, {4, 6, 4}}

// FindCards returns the payment card numbers in s, in order: those of a known
// network whose check digit is right, written whole or in their usual groups.
func FindCards(s string) []Match { return asShown(s, findCards) }

func findCards(s string) (matches []Match) {
	// Every number starts with four digits, so one byte in four is enough to look at.
	const firstGroup = 4
	for i := firstGroup - 1; i < len(s); i += firstGroup {
		if !isDigit(s[i]) {
			continue
		}
		start := i
		for start > 0 && isDigit(s[start-1]) {
			start--
		}
		i = skip(s, i, isDigit)
		if i-start < firstGroup || !startsWord(s, start) || start >= 2 && s[start-1] == '.' && isDigit(s[start-2]) {
			continue
		}
		if end := cardEnd(s, start, i); end > start {
			matches = append(matches, Match{Start: start, End: end, Kind: "card number"})
			i = end
		}
	}
	return matches
}

// cardEnd returns the end of the card number whose first digits are s[start:end], or start.
func cardEnd(s string, start, end int) int {
	if end-start > cardLayouts[0][0] {
		if endsNumber(s, end) && isCard(s[start:end]) {
			return end
		}
		return start
	}
	if end == len(s) || s[end] != ' ' && s[end] != '-' {
		return start
	}
	separator := s[end : end+1]
	for _, layout := range cardLayouts {
		last, ok := groupsEnd(s, end, separator, layout[1:])
		if ok && endsNumber(s, last) && isCard(strings.ReplaceAll(s[start:last], separator, "")) {
			return last
		}
	}
	return start
}

// groupsEnd returns the end of the groups of digits at i, each after a separator.
func groupsEnd(s string, i int, separator string, sizes []int) (end int, ok bool) {
	for _, size := range sizes {
		end = i + len(separator) + size
		if end > len(s) || !strings.HasPrefix(s[i:], separator) || !all(s[end-size:end], isDigit) {
			return 0, false
		}
		i = end
	}
	return i, true
}

func endsNumber(s string, i int) bool {
	return i == len(s) || !isAlnum(s[i]) && (s[i] != '.' || i+1 == len(s) || !isDigit(s[i+1]))
}

func isCard(digits string) bool {
	issued := slices.ContainsFunc(cardRanges[:], func(r cardRange) bool {
		return slices.Contains(r.lengths, len(digits)) && r.low <= digits[:4] && digits[:4] <= r.high
	})
	if !issued {
		return false
	}
	// Luhn's check, of ISO/IEC 7812-1.
	sum := 0
	for i := range len(digits) {
		digit := int(digits[len(digits)-1-i]-'0') << (i % 2)
		sum += digit/10 + digit%10
	}
	return sum%10 == 0
}

// FindEmails returns the email addresses in s, in order.
func FindEmails(s string) []Match { return asShown(s, findEmails) }

func findEmails(s string) (matches []Match) {
	for done := 0; ; {
		before, after, found := strings.Cut(s[done:], "@")
		if !found {
			return matches
		}
		start := done + len(strings.TrimRightFunc(before, func(r rune) bool { return isAddressRune(r) || strings.ContainsRune("_%+", r) }))
		at := done + len(before)
		domain := strings.TrimRight(after[:len(after)-len(strings.TrimLeftFunc(after, isAddressRune))], ".-")
		dot := strings.LastIndexByte(domain, '.')
		top := domain[dot+1:]
		done = at + 1
		// A version, as in package@1.2.3, ends in digits.
		if start < at && dot > 0 && utf8.RuneCountInString(top) >= 2 && !isDigit(top[0]) {
			done += len(domain)
			matches = append(matches, Match{Start: start, End: done, Kind: "email address"})
		}
	}
}

// isAddressRune leaves out the scripts that put no space between an address and the next word.
func isAddressRune(r rune) bool {
	if r < utf8.RuneSelf {
		return isAlnum(byte(r)) || r == '.' || r == '-'
	}
	return unicode.In(r, unicode.Latin, unicode.Greek, unicode.Cyrillic)
}
