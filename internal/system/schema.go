package system

import (
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/wfmcp/wfmcp/internal/schema"
)

// An Object is a json.RawMessage whose schema admits only an object.
type Object []byte

// MarshalJSON returns the object, or an empty one for nil.
func (o Object) MarshalJSON() ([]byte, error) {
	if len(o) == 0 {
		return []byte("{}"), nil
	}
	return o, nil
}

// UnmarshalJSON keeps a copy of raw.
func (o *Object) UnmarshalJSON(raw []byte) error {
	*o = append((*o)[:0], raw...)
	return nil
}

// schemaOf panics for a type that has no schema, which is a mistake in the program.
func schemaOf[T any]() []byte {
	// Spelt out, since some clients refuse the schema true.
	anything := &jsonschema.Schema{Types: []string{"object", "array", "string", "number", "boolean", "null"}}
	derived, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): anything,
		reflect.TypeFor[any]():             anything,
		reflect.TypeFor[Object]():          {Type: "object"},
	}})
	if err != nil {
		panic(err)
	}
	raw, err := json.Marshal(derived)
	if err != nil {
		panic(err)
	}
	return raw
}

// checker returns a check of values against a schema that it compiles at first use.
func checker(source func() []byte) func([]byte) error {
	compile := sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(source()) })
	return func(value []byte) error {
		compiled, err := compile()
		if err != nil {
			return fmt.Errorf("its input schema is invalid: %w", err)
		}
		return compiled.Check(value)
	}
}
