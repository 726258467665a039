package store

import (
	"bytes"
	"cmp"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/request"
)

// A record is a hash. Its field v is the format, and rev changes with every write. doc is the
// Entry's JSON, followed by a newline and the input if that is small; a larger input is the field
// body. Once a request has no next step, its doc is compressed with DEFLATE and starts with packedMark.
// A short one is then cut into pieces, of which all but the first are the fields 1, 2 and so on.

// Format is the version of the stored records and task payloads.
const Format = 2

// Reasons why a stored record cannot be opened. Neither kind is ever rewritten.
var (
	ErrNewer   = errors.New("it was stored by a newer sumeq: upgrade this program")
	ErrCorrupt = errors.New("its stored record cannot be decoded")
)

const (
	// SmallInputBytes is the largest input that is stored in the doc.
	SmallInputBytes = 2048
	// packedMark is also in commit.lua.
	packedMark = 1
	// Redis stores a hash whose values have at most pieceBytes as one block, which saves a
	// seventh of an ended request's memory.
	pieceBytes, maxPieces = 64, 16
)

// dictionary primes the compression with what most records say. It is part of the format, and can never change.
var dictionary = []byte(`"labels":{"run_at":"expires_at":"cancel":"done","callback":{"state":"delivered"},"callback_url":"https://` +
	`"event_id":"msg_","callback_task":"announced":1,"error":{"action":"fix","status":400,"code":"message":"request_id":"req_` +
	`"key_spent":true,"first_sent_at":"last_sent_at":"not_before":"failed","canceled","expired","archived","high","low"` +
	`"duration":"resolution":"image_urls":["https://"type":"video","video/mp4",.mp4"stage":"poster",` +
	`"width":1024,"height":1024,{"id":"","kind":"image","model":"gpt-image-2","state":"completed",` +
	`"priority":"default","batch":"","idempotency_key":"","job_id":"job_","attempts":1,"artifacts":[{"id":"artf_",` +
	`"type":"image","url":"https://media.sume.com/artifacts/artf_/image.png","visibility":"public_by_link",` +
	`"content_type":"image/png","size_bytes":,"checksum_sha256":""}],` +
	`"cost_usd_cents":4,"created_at":"2027-01-01T00:00:00.000Z","submitted_at":"Z","updated_at":"Z","ended_at":"Z","prompt":"",` +
	`"price_cents":4,"endings":1,"task_id":"","task_queue":"sume-poll"}` + "\n" + `{"aspect_ratio":"16:9","model":"","prompt":"a photograph of the `)

var (
	compressors = sync.Pool{New: func() any {
		w, _ := flate.NewWriterDict(nil, flate.DefaultCompression, dictionary) // it fails only for a bad level
		return w
	}}
	decompressors = sync.Pool{New: func() any { return flate.NewReaderDict(nil, dictionary) }}
)

// docFields returns the names and values of the fields that hold the entry's doc.
func (e *Entry) docFields() []string {
	doc := e.encode()
	if doc[0] != packedMark || e.hasBody() || len(doc) > pieceBytes*maxPieces {
		return []string{"doc", string(doc)}
	}
	var fields []string
	for piece := range slices.Chunk(doc, pieceBytes) {
		fields = append(fields, strconv.Itoa(len(fields)/2), string(piece))
	}
	fields[0] = "doc"
	return fields
}

// hasBody reports whether the input is stored apart from the doc.
func (e *Entry) hasBody() bool { return e.inputBytes > SmallInputBytes }

func (e *Entry) encode() []byte {
	stored := *e
	stored.Waiting = "" // it is worked out at each read
	stored.Caller = e.NamedCaller()
	doc := db.JSON(&stored, json.OmitZeroStructFields(true))
	if e.input != nil {
		doc = append(append(doc, '\n'), e.input...)
	}
	if e.Step != lifecycle.None {
		return doc
	}
	packed := bytes.NewBuffer([]byte{packedMark})
	w := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	w.Reset(packed)
	_, _ = w.Write(doc) // a Buffer takes everything
	_ = w.Close()
	return packed.Bytes()
}

func unpack(doc []byte) ([]byte, error) {
	if doc[0] != packedMark {
		return doc, nil
	}
	r := decompressors.Get().(io.Reader)
	defer decompressors.Put(r)
	if err := r.(flate.Resetter).Reset(bytes.NewReader(doc[1:]), dictionary); err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// stored is a record as commit.lua returns it.
type stored struct {
	key, version, doc, rev string
	bodyBytes              int
}

// An olderError names a record that must be converted before it can be opened.
type olderError struct{ id string }

func (olderError) Error() string { return "it is stored in an earlier format" }

func (s stored) open() (*Entry, error) {
	if s.doc == "" {
		return nil, request.ErrNotFound
	}
	e := &Entry{snapshot: snapshot{rev: s.rev, inputBytes: s.bodyBytes}}
	if version := db.Integer(s.version); 0 < version && version < Format {
		return nil, olderError{strings.TrimPrefix(s.key, RecordKey(""))}
	} else if version != Format {
		return nil, ErrNewer
	} else if err := e.decode([]byte(s.doc)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	e.Caller = cmp.Or(e.Caller, request.DefaultCaller)
	return e, nil
}

func (e *Entry) decode(doc []byte) error {
	doc, err := unpack(doc)
	if err != nil {
		return err
	}
	doc, input, hasInput := bytes.Cut(doc, []byte("\n"))
	if hasInput {
		e.input, e.inputBytes = input, len(input)
	}
	return json.Unmarshal(doc, e, jsontext.AllowDuplicateNames(true))
}
