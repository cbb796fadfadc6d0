package plugin

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// violations words each broken rule without the value that broke it.
func violations(err *jsonschema.ValidationError) []string {
	var list []string
	for _, cause := range err.Causes {
		list = append(list, violations(cause)...)
	}
	if list != nil {
		return list
	}
	var text string
	switch rule := err.ErrorKind.(type) {
	case *kind.Pattern:
		text = fmt.Sprintf("at '/%s': must match %q", strings.Join(err.InstanceLocation, "/"), rule.Want)
	case *kind.Format:
		text = fmt.Sprintf("at '/%s': must be a valid %s", strings.Join(err.InstanceLocation, "/"), rule.Want)
	default:
		text = err.Error()
	}
	if !printable(text) {
		text = strconv.Quote(text)
	}
	return []string{text}
}
