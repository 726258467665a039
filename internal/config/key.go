package config

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"

	"github.com/sumeq/sumeq/internal/base/redact"
)

// Key returns a function that gives the API key in force. A key file is read at
// each call, so all replicas see a rotation at once; while the file is missing or
// empty, or has a key that would travel in the clear, the last key stays.
func (w Worker) Key() (func() string, error) {
	switch {
	case w.SumeAPIKey != "" && w.SumeAPIKeyFile != "":
		return nil, errors.New("SUME_API_KEY: set it or SUME_API_KEY_FILE, not both")
	case w.SumeAPIKey != "":
		return func() string { return w.SumeAPIKey }, bad("SUME_API_KEY", checkKey(w.SumeAPIKey))
	case w.SumeAPIKeyFile == "":
		return nil, errors.New("SUME_API_KEY: is required, or SUME_API_KEY_FILE; to try sumeq without a key, run worker --demo")
	}
	first, err := readKey(w.SumeAPIKeyFile)
	var last atomic.Pointer[string]
	last.Store(&first)
	return func() string {
		if key, err := readKey(w.SumeAPIKeyFile); err == nil && (isSimulators(key) || !w.sendsKeyInClear()) {
			last.Store(&key)
		}
		return *last.Load()
	}, bad("SUME_API_KEY_FILE", err)
}

func readKey(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", errors.New(redact.Message(err.Error())) // the path may be a key in the wrong setting
	}
	key := strings.Trim(string(data), "\ufeff \t\r\n")
	return key, checkKey(key)
}

func checkKey(key string) error {
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }) {
		return errors.New("must hold the key alone, with no spaces or quotes")
	}
	return nil
}
