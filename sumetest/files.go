package sumetest

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"hash/crc32"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// pictureCount is how many different pictures there are. A job's prompt and key pick one, so that takes differ.
const pictureCount = 48

const videoMillis = 2000

// videoBytes is a colour gradient of the pictures' size, as H.264.
//
//go:embed video.mp4
var videoBytes []byte

// A file is the content of an artifact.
type file struct {
	content     io.ReaderAt
	size        int64
	contentType string
	sha256      string
}

func newFile(content io.ReaderAt, size int64, contentType string) file {
	hash := sha256.New()
	_, _ = io.Copy(hash, io.NewSectionReader(content, 0, size)) // it is in memory
	return file{content, size, contentType, hex.EncodeToString(hash.Sum(nil))}
}

// zeros is a file of any size that takes no memory.
type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

var (
	video    = sync.OnceValue(func() file { return newFile(bytes.NewReader(videoBytes), int64(len(videoBytes)), "video/mp4") })
	pictures = func() (all [pictureCount]func() file) {
		for n := range all {
			all[n] = sync.OnceValue(func() file {
				data := paint(n)
				return newFile(bytes.NewReader(data), int64(len(data)), "image/png")
			})
		}
		return all
	}()
)

// The names of a job's files in their URLs.
const imageName, videoName, posterName = "image.png", "video.mp4", "poster.png"

func (j *job) file(name string) file {
	f := pictures[crc32.ChecksumIEEE([]byte(j.Prompt+j.IdempotencyKey))%pictureCount]()
	if name == videoName {
		f = video()
	}
	if j.plan.Bytes == 0 || name == posterName {
		return f
	}
	if j.large.size == 0 {
		j.large = newFile(zeros{}, j.plan.Bytes, f.contentType)
	}
	return j.large
}

func (j *job) artifact(kind, name string) artifact {
	f := j.file(name)
	a := artifact{
		ID: "artf_" + j.ID[4:12] + name[:1], Type: kind, URL: j.origin + "/media/" + j.ID + "/" + name,
		Visibility: "public_by_link", ContentType: f.contentType, SizeBytes: f.size, Checksum: f.sha256,
		Width: pictureSide, Height: pictureSide,
	}
	if name == videoName {
		a.Millis = videoMillis
	}
	return a
}

// download stands for Sume's media host, which needs no key and has no budget.
func (s *Server) download(w http.ResponseWriter, r *http.Request) {
	f, fault := s.decideDownload(r)
	s.delay(r, fault)
	if fault.Status != 0 || fault.Drop {
		write(w, fault.answer(answer{}), fault)
		return
	}
	w.Header().Set("Content-Type", f.contentType)
	if fault.Cut {
		w.Header().Set("Content-Length", strconv.FormatInt(f.size, 10))
		cutShort(w, io.NewSectionReader(f.content, 0, f.size/2))
	}
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(f.content, 0, f.size))
}

func hasKey(r *http.Request) bool {
	return r.Header.Get("Authorization")+r.Header.Get("X-Api-Key") != ""
}

func (s *Server) decideDownload(r *http.Request) (f file, fault Fault) {
	c := Call{Op: Download, At: s.lock(), JobID: r.PathValue("job"), Keyed: hasKey(r)}
	defer s.mu.Unlock()
	if j := s.byID[c.JobID]; j == nil || j.Status != completed {
		fault.Status = http.StatusNotFound
	} else {
		f, c.Model, c.Prompt = j.file(r.PathValue("name")), j.Model, j.Prompt
		fault = s.faultFor(c)
	}
	c.Status = max(fault.Status, http.StatusOK)
	s.calls = append(s.calls, c)
	return f, fault
}
