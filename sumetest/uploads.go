package sumetest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
)

const (
	maxUploadBytes = 2 << 30
	// The simulator keeps the content of uploads until it has keptUploadBytes. It serves zeros for the rest.
	keptUploadBytes = 32 << 20
	// uploadLife is how long an upload's signed URL works.
	uploadLife = 15 * time.Minute
)

// An Upload is a file that has arrived whole.
type Upload struct {
	URL, ContentType, SHA256 string
	Bytes                    int64
}

// An asset is a file that Sume has made room for.
type asset struct {
	Upload
	signature string
	expires   time.Time
	// content is nil until the file has arrived, and once it has gone.
	content io.ReaderAt
}

type assets struct {
	byID      map[string]*asset
	arrived   []Upload
	keptBytes int64
}

// Uploads returns every file that has arrived so far, oldest first.
func (s *Server) Uploads() []Upload {
	s.lock()
	defer s.mu.Unlock()
	return append([]Upload(nil), s.assets.arrived...)
}

// LoseUploads deletes every uploaded file, as Sume may do at any time.
func (s *Server) LoseUploads() {
	s.lock()
	defer s.mu.Unlock()
	clear(s.assets.byID)
	s.assets.keptBytes = 0
}

func (s *Server) uploadURL(c Call, r *http.Request) answer {
	var file struct {
		ContentType string `json:"content_type"`
		Bytes       int64  `json:"size_bytes"`
	}
	if json.Unmarshal([]byte(c.Body), &file) != nil || file.ContentType == "" || file.Bytes <= 0 {
		return refuse(400, "invalid_request", "An upload needs a content_type and its size_bytes.")
	} else if file.Bytes > maxUploadBytes {
		return refuse(413, "asset_too_large", "The file is too large.")
	}
	id := "asset_" + strings.ReplaceAll(uuid.NewString(), "-", "")
	a := &asset{
		Upload:    Upload{URL: "http://" + r.Host + "/assets/" + id + "/source", ContentType: file.ContentType, Bytes: file.Bytes},
		signature: uuid.NewString(), expires: c.At.Add(uploadLife),
	}
	s.assets.byID[id] = a
	return answer{status: http.StatusCreated, data: &data{
		AssetID: id, PublicURL: a.URL, UploadURL: "http://" + r.Host + "/storage/" + id + "?signature=" + a.signature, UploadMethod: http.MethodPut,
		UploadHeaders: map[string]string{"content-type": a.ContentType, "content-length": strconv.FormatInt(a.Bytes, 10)},
	}}
}

// put stands for the object store, which has no budget and refuses a call that is not exactly as signed.
func (s *Server) put(w http.ResponseWriter, r *http.Request) {
	a, keep, fault := s.decidePut(r)
	s.delay(r, fault)
	if fault.Status != 0 || fault.Drop {
		write(w, fault.answer(answer{}), fault)
		return
	}
	var kept bytes.Buffer
	sum := sha256.New()
	to := io.Writer(sum)
	if keep {
		to = io.MultiWriter(sum, &kept)
	}
	if _, err := io.Copy(to, r.Body); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	s.lock()
	defer s.mu.Unlock()
	if a.SHA256, a.content = hex.EncodeToString(sum.Sum(nil)), (zeros{}); keep {
		a.content = bytes.NewReader(kept.Bytes())
	}
	s.assets.arrived = append(s.assets.arrived, a.Upload)
}

func (s *Server) decidePut(r *http.Request) (a *asset, keep bool, fault Fault) {
	c := Call{Op: Put, At: s.lock(), Keyed: hasKey(r)}
	defer s.mu.Unlock()
	a = s.assets.byID[r.PathValue("asset")]
	if a == nil || c.Keyed || c.At.After(a.expires) || r.URL.Query().Get("signature") != a.signature ||
		r.ContentLength != a.Bytes || r.Header.Get("Content-Type") != a.ContentType {
		fault.Status = http.StatusForbidden
	} else if fault, keep = s.faultFor(c), s.assets.keptBytes+a.Bytes <= keptUploadBytes; keep {
		s.assets.keptBytes += a.Bytes
	}
	c.Status = max(fault.Status, http.StatusOK)
	s.calls = append(s.calls, c)
	return a, keep, fault
}

func (s *Server) serveAsset(w http.ResponseWriter, r *http.Request) {
	var a asset
	s.lock()
	if found := s.assets.byID[r.PathValue("asset")]; found != nil {
		a = *found
	}
	s.mu.Unlock()
	if a.content == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", a.ContentType)
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(a.content, 0, a.Bytes))
}

// ownMedia matches a JSON string that is an upload's address, or a reference that sumeq should have replaced by one.
var ownMedia = regexp.MustCompile(`"(?:http://[^"/]+/assets/(asset_\w+)/source|sumeq-file:\w*)"`)

// lacksMedia reports whether a body names an upload that the simulator does not have. It fetches no other host's file.
func (s *Server) lacksMedia(body, prompt string) bool {
	for _, match := range ownMedia.FindAllStringSubmatch(body, -1) {
		if a := s.assets.byID[match[1]]; (a == nil || a.content == nil) && match[0] != `"`+prompt+`"` {
			return true
		}
	}
	return false
}
