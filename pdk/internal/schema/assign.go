package schema

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
)

// assign sets target to a value that has passed the check.
func (c *checker) assign(s *Schema, value any, target reflect.Value, place string) {
	if value == nil && s.kind != "" {
		return
	}
	if !s.direct {
		if err := unmarshal(s, value, target); err != nil {
			c.fail(place, "is not valid: %.200v", err)
		}
		return
	}
	switch target = allocate(target); value := value.(type) {
	case bool:
		target.SetBool(value)
	case string:
		target.SetString(value)
	case json.Number:
		if !setNumber(target, string(value)) {
			c.fail(place, "is out of range")
		}
	case []any:
		target.Set(reflect.MakeSlice(target.Type(), len(value), len(value)))
		for i, item := range value {
			c.assign(s.element, item, target.Index(i), place+"["+strconv.Itoa(i)+"]")
		}
	case map[string]any:
		c.assignObject(s, value, target, strings.TrimPrefix(place+".", "."))
	}
}

func (c *checker) assignObject(s *Schema, object map[string]any, target reflect.Value, prefix string) {
	if s.fields == nil {
		target.Set(reflect.MakeMapWithSize(target.Type(), len(object)))
		for name, value := range object {
			element := reflect.New(target.Type().Elem()).Elem()
			c.assign(s.element, value, element, prefix+name)
			target.SetMapIndex(reflect.ValueOf(name), element)
		}
	}
	for _, f := range s.fields {
		if value, present := object[f.name]; present {
			field := target
			for _, i := range f.index {
				field = allocate(field).Field(i)
			}
			c.assign(f.schema, value, field, prefix+f.name)
		}
	}
}

// allocate follows pointers, and makes what the nil ones point to.
func allocate(v reflect.Value) reflect.Value {
	for ; v.Kind() == reflect.Pointer; v = v.Elem() {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
	}
	return v
}

func setNumber(target reflect.Value, text string) (fits bool) {
	switch bits := target.Type().Bits(); {
	case target.CanInt():
		n, err := strconv.ParseInt(text, 10, bits)
		target.SetInt(n)
		return err == nil
	case target.CanUint():
		n, err := strconv.ParseUint(text, 10, bits)
		target.SetUint(n)
		return err == nil
	default:
		n, err := strconv.ParseFloat(text, bits)
		target.SetFloat(n)
		return err == nil
	}
}

// unmarshal leaves to encoding/json the types that have rules of their own.
func unmarshal(s *Schema, value any, target reflect.Value) error {
	if text, ok := value.(string); ok && s.quoted {
		return json.Unmarshal([]byte(text), target.Addr().Interface())
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, target.Addr().Interface())
}
