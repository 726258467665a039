// Package media says what may be uploaded, and finds the files that a sheet names. It reads only below the folder
// that it is given. An upload is public by link and cannot be deleted, so all that is in doubt is refused.
package media

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gabriel-vasile/mimetype"
)

const (
	// MaxBytes is Sume's own limit.
	MaxBytes = 2 << 30
	// HeadBytes is how much of a file's start shows its type.
	HeadBytes = 4096
)

// types are those that Sume's own command sends, by the names that mimetype gives them.
var types = []string{
	"image/png", "image/vnd.mozilla.apng", "image/apng", "image/jpeg", "image/webp", "image/gif", "image/avif", "image/heic", "image/heif",
	"video/mp4", "video/quicktime", "video/webm", "video/x-m4v",
	"audio/mpeg", "audio/wav", "audio/x-m4a", "audio/mp4", "audio/aac", "audio/ogg", "audio/flac",
}

// CheckSize refuses a file that is empty or too large.
func CheckSize(size int64) error {
	switch {
	case size == 0:
		return errors.New("is empty")
	case size > MaxBytes:
		return fmt.Errorf("is larger than %d GiB, which is the most that Sume takes", MaxBytes>>30)
	}
	return nil
}

// TypeOf returns the content type of a picture, a video or a sound, given its start. It refuses anything else.
func TypeOf(head []byte) (string, error) {
	found := mimetype.Detect(head)
	if !slices.Contains(types, found.String()) {
		return "", fmt.Errorf("its content is %s, and only these are uploaded: PNG, JPEG, WebP, GIF, AVIF and HEIC pictures; "+
			"MP4, MOV and WebM videos; MP3, WAV, M4A, AAC, Ogg and FLAC sounds", found)
	}
	if found.Extension() == ".apng" {
		return "image/png", nil
	}
	return found.String(), nil
}
