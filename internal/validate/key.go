package validate

import (
	"slices"
	"strconv"

	"github.com/google/uuid"
)

// keySpace is part of the stored format: another would make every known id buy again.
var keySpace = uuid.MustParse("6f1c5f0e-8a3b-4c57-9d42-5b7e0a9c3d18")

// firstKey depends on nothing but the request, so Sume sees the same key even
// after Redis has lost everything. No part can hold a NUL.
func firstKey(id, kind string, canonicalInput []byte) string {
	return uuid.NewSHA1(keySpace, slices.Concat([]byte(id+"\x00"+kind+"\x00"), canonicalInput)).String()
}

// NthKey is the key after n changes.
func NthKey(first string, n int) string {
	if n == 0 {
		return first
	}
	return uuid.NewSHA1(keySpace, []byte(first+"\x00"+strconv.Itoa(n))).String()
}

// IsKey reports whether text has the form of sumeq's idempotency keys, which few other applications' have.
func IsKey(text string) bool {
	id, err := uuid.Parse(text)
	return err == nil && id.Version() == 5
}
