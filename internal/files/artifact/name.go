package artifact

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// maxStemBytes leaves room, within the 255 bytes of a file's name, for a mark, an extension and a temporary suffix.
const maxStemBytes = 150

// deviceName matches what Windows takes for a device, whatever follows its first dot.
var deviceName = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)

// stem turns an id into the start of a file's name, such that no two ids give the same one. Letters, digits, dashes and
// inner dots stay, and all else is percent-encoded.
// A hash tells apart what is cut short, and follows any name if that is asked for.
func stem(id string, withHash bool) string {
	var out strings.Builder
	for i, char := range id {
		plain := unicode.IsLetter(char) || unicode.IsDigit(char) || char == '_' || (i > 0 && (char == '-' || char == '.'))
		if plain && (i > 0 || !deviceName.MatchString(id)) && !strings.HasPrefix(id[i:], "__0x") { // gocloud has its own escape, which starts so
			out.WriteRune(char)
			continue
		}
		for _, b := range []byte(string(char)) {
			fmt.Fprintf(&out, "%%%02X", b)
		}
	}
	name := out.String()
	if len(name) <= maxStemBytes && !withHash {
		return name
	}
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%s=%x", strings.ToValidUTF8(name[:min(len(name), maxStemBytes)], ""), sum[:8])
}

// stemOf keeps a take's @, which no other stem has, so that the takes of a request stand together in a folder.
func stemOf(r request.Record, withHash bool) string {
	if r.TakeOf == "" {
		return stem(r.ID, withHash)
	}
	return validate.TakeID(stem(r.TakeOf, withHash), r.Take)
}

// names returns a name for each of a record's artifacts, or the empty string for one that has no URL. The first
// main one is ID.png, the second ID~2.png, and a by-product such as a poster ID~extra1.jpg.
func names(r request.Record, withHash bool) []string {
	list, main, mains, extras := make([]string, len(r.Artifacts)), r.MainArtifacts(), 0, 0
	for i, a := range r.Artifacts {
		mark := ""
		switch {
		case a.URL == "":
			continue
		case !slices.ContainsFunc(main, func(m request.Artifact) bool { return m.URL == a.URL && m.Stage == a.Stage }):
			extras++
			mark = fmt.Sprint(extraMark, extras)
		case mains > 0:
			mark = fmt.Sprint("~", mains+1)
			fallthrough
		default:
			mains++
		}
		list[i] = stemOf(r, withHash) + mark + "." + extension(a)
	}
	return list
}

const extraMark = "~extra"

var (
	extensions = map[string]string{
		"image/png": "png", "image/jpeg": "jpg", "image/webp": "webp", "image/gif": "gif", "image/svg+xml": "svg", "image/avif": "avif",
		"video/mp4": "mp4", "video/webm": "webm", "video/quicktime": "mov", "audio/mpeg": "mp3", "audio/wav": "wav", "audio/mp4": "m4a",
		"image": "png", "video": "mp4", "audio": "mp3", "model": "glb",
	}
	plainExtension = regexp.MustCompile(`^\.[a-z0-9]{1,4}$`)
)

// extension goes by the content type, then by the URL, and then by the artifact's type.
func extension(a request.Artifact) string {
	contentType, _, _ := strings.Cut(factsOf(a).ContentType, ";")
	fromURL := ""
	if u, err := url.Parse(a.URL); err == nil {
		fromURL = strings.TrimPrefix(plainExtension.FindString(strings.ToLower(path.Ext(u.Path))), ".")
	}
	return cmp.Or(extensions[contentType], fromURL, extensions[a.Type], "bin")
}
