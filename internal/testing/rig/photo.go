package rig

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
)

// Photo gives that many bytes which start as a JPEG does. Each seed gives other ones.
func Photo(seed uint64, size int64) io.Reader {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	return io.LimitReader(io.MultiReader(bytes.NewReader([]byte("\xff\xd8\xff\xe0")), rand.NewChaCha8(key)), size)
}
