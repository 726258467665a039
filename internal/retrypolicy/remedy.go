package retrypolicy

import (
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/request"
)

// Codes for the stops that are sumeq's own.
const (
	CodeParked        = "parked"
	CodeUnfollowed    = "unfollowed"
	CodeNoInput       = "no_input"
	CodeWorkerLost    = "worker_lost"
	CodePanic         = "worker_panic"
	CodeRecordExpired = "record_expired"
	CodeErased        = "erased"
	CodeBoughtBefore  = "bought_before"
	CodeJobFailed     = "job_failed"
	CodeUploadGone    = "upload_gone"
)

// Codes that the fleet tells apart from the rest of their row.
const (
	CodeUnreachable  = sumeclient.CodeUnreachable
	CodeUnknownModel = "model_not_found"
	CodeOtherBody    = "idempotency_conflict"
)

// Codes for jobs that ended oddly.
const (
	CodeNoResult    = "no_result"
	CodeNoArtifacts = "no_artifacts"
	CodeNewState    = "unknown_job_state"
)

const (
	newKey   = "Give the workers a valid SUME_API_KEY for this host, then redrive."
	topUp    = "Top up the Sume balance, then redrive."
	newInput = "Correct the input (`enqueue --replace`, or a PUT), or cancel the request."
	scope    = "Use a key that may call this route, then redrive."
)

var remedies = map[string]string{
	"unauthorized":                 newKey,
	"insufficient_funds":           topUp,
	"insufficient_credits":         topUp,
	"api_key_spend_limit_exceeded": "Raise the key's spend limit or wait for its reset, then redrive.",
	"insufficient_scope":           scope,
	"open_key_route_not_allowed":   scope,
	"invalid_request":              newInput,
	"bad_request":                  newInput,
	CodeUnknownModel:               newInput,
	"project_not_found":            newInput,
	"payload_too_large":            newInput,
	"provider_refused":             newInput,
	CodeOtherBody:                  "Sume has a job under this key, sent with another body. `sumeqctl reconcile --adopt` binds it to the request; a new id would pay again.",
	"job_not_found":                "Check that the key belongs to the job's workspace, then redrive to poll again.",
	CodeParked:                     "Redrive it to send it, or cancel it.",
	CodeUnfollowed:                 "Its job may still end and be charged. Redrive it to follow the job again.",
	"unknown_kind":                 "Add the kind to SUMEQ_ROUTES on every worker, then redrive.", // older records can have it
	CodeBoughtBefore:               "Replace its input with that earlier one to get the job, or cancel it. Use a new id to buy the new input too.",
	CodeNoInput:                    "Enqueue it again, then redrive.",
	CodePanic:                      "Report the stack trace in the worker's log, then redrive.",
}

// IsUnreadMedia reports whether Sume says with this code that it cannot fetch a file that the input names.
func IsUnreadMedia(code string) bool {
	return code == "image_not_fetchable" || code == "input_media_unreachable" || code == "media_unreadable"
}

// BlamesInput reports whether a request that stopped would only stop again, unless its input is corrected.
func BlamesInput(state request.State, f request.Failure) bool { return Remedy(state, f) == newInput }

// Remedy tells a person what to do about a request that stopped.
func Remedy(state request.State, f request.Failure) string {
	if f.Code == CodeErased && state == request.Archived {
		return "It may have a job that is charged. Cancel it to look for that job again."
	}
	if f.Code == CodeErased {
		return "Its id buys nothing again; use a new one."
	}
	if f.Code == CodeUploadGone {
		return "Run `enqueue --file` with `--files` again. Or upload the file again, and redrive. Nothing was charged."
	}
	if state == request.Failed {
		return "Sume refunded this job. A redrive buys a new one."
	}
	if state == request.Completed {
		return "Sume charges for this job. Check the record's artifacts and result, and ask Sume about the job if the file is missing."
	}
	if remedy, ok := remedies[f.Code]; ok {
		return remedy
	}
	switch {
	case f.Status == 401:
		return newKey
	case f.Status == 402:
		return topUp
	case f.Status == 403:
		return scope
	case Action(f.Action) == Fix && f.Code == sumeclient.CodeUnreadable:
		return "Check SUME_API_BASE_URL, SUMEQ_ROUTES and any proxy on the way to Sume, then redrive."
	case Action(f.Action) == Fix:
		return newInput
	case Action(f.Action) == Retry:
		return "Redrive once Sume answers normally. The key stays, so nothing is paid twice."
	}
	return "Ask Sume about the request_id, then redrive or cancel."
}
