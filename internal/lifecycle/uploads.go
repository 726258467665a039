package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// Uploads has Sume's address of each file that a request's input names, by the file's SHA-256. An address is part of
// the body, so it stays until Sume says that it cannot read the file. It is empty from then until a new upload.
// The map is shared between copies of a request, so it is replaced and never changed.
type Uploads map[string]string

// For returns the addresses of just these references.
func (u Uploads) For(refs []validate.Ref) Uploads {
	if len(refs) == 0 {
		return nil
	}
	own := Uploads{}
	for _, ref := range refs {
		own[ref.SHA256] = u[ref.SHA256]
	}
	return own
}

// Missing lists the files that have no address.
func (u Uploads) Missing() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(u)), func(sum string) bool { return u[sum] != "" })
}

// Fill returns an input as Sume takes it, with addresses for references.
func (u Uploads) Fill(input []byte) []byte {
	if len(u) == 0 {
		return input
	}
	return validate.WithAddresses(input, func(sum string) string { return u[sum] })
}

var uploadGone = request.Failure{
	Action: string(retrypolicy.Fix), Code: retrypolicy.CodeUploadGone, Message: "Sume cannot read an uploaded file, which has probably gone",
}

// blameUploads says so if a failure may mean that one of the request's uploads has gone. If new uploads have just
// failed too, the fault is another URL or the file itself, and yet another upload would not help.
func (r *Request) blameUploads(f request.Failure) request.Failure {
	if len(r.Uploads) > 0 && retrypolicy.IsUnreadMedia(f.Code) && r.Now.Sub(r.ReuploadedAt) > time.Hour {
		f.Action, f.Code, f.Message = uploadGone.Action, uploadGone.Code, uploadGone.Message+" ("+f.Code+": "+f.Message+")"
	}
	return f
}

// dropAddresses drops them all, since Sume does not say which file it means.
func (r *Request) dropAddresses() {
	none := Uploads{}
	for sum := range r.Uploads {
		none[sum] = ""
	}
	r.Uploads = none
}

// isOtherAddress reports whether Sume knows the request's key with another body. A key stands for the files'
// bytes, so with uploads that means the same work, under the addresses of earlier uploads.
func (r *Request) isOtherAddress(f *sumeclient.Refusal) bool {
	return len(r.Uploads) > 0 && f != nil && f.Code == retrypolicy.CodeOtherBody
}
