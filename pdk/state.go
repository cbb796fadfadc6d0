package pdk

import (
	"encoding/json"
	"errors"

	"github.com/wfmcp/wfmcp/pdk/internal/abi"
)

// A Store holds values that outlast instances and restarts. The host keeps
// those of each plugin, author and connection apart.
type Store string

const (
	// KeyValue is plain state, under the key_value grant.
	KeyValue Store = "key_value"
	// Secret is encrypted state, under the secret grant. Its keys are not encrypted.
	Secret Store = "secret"
)

func (s Store) call(op, key string, value []byte) ([]byte, error) {
	return abi.Call(abi.State, struct {
		Store Store  `json:"store"`
		Op    string `json:"op"`
		Key   string `json:"key"`
	}{s, op, key}, abi.NewBlock(value), nil)
}

// Get returns the value under key, and whether there is one.
func (s Store) Get(key string) (value []byte, found bool, err error) {
	value, err = s.call("get", key, nil)
	if errors.Is(err, ErrNotFound) {
		return nil, false, nil
	}
	return value, err == nil, err
}

// Put sets the value under key.
func (s Store) Put(key string, value []byte) error {
	_, err := s.call("put", key, value)
	return err
}

// Delete removes the value under key, if there is one.
func (s Store) Delete(key string) error {
	_, err := s.call("delete", key, nil)
	return err
}

// Load decodes the JSON under key into v, and leaves v alone if there is none.
func (s Store) Load(key string, v any) (found bool, err error) {
	value, found, err := s.Get(key)
	if !found {
		return false, err
	}
	return true, json.Unmarshal(value, v)
}

// Save stores v under key as JSON.
func (s Store) Save(key string, v any) error {
	value, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.Put(key, value)
}
