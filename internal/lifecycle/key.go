package lifecycle

import (
	"cmp"
	"net/http"
	"time"

	"github.com/sumeq/sumeq/internal/retrypolicy"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
)

// Sume may remember a lack of money, or a dead job, under an idempotency key, and repeat
// that answer for ever. Only then does a request's key change. Each key follows from the
// first, so after a loss of Redis the same replays lead to the key that has the job.

// maxFundsRekeys bounds the new keys that are tried while the balance looks enough.
// After that the refusal is believed: the balance may leave out what running jobs hold.
const maxFundsRekeys = 3

// Key is the notes on a request's idempotency key.
type Key struct {
	// FirstKey is set once the key has changed, and Rekeys counts the changes.
	FirstKey string `json:"first_key"`
	Rekeys   int    `json:"rekeys"`
	// KeySpent means that the key has met one of the two answers that Sume may remember: a lack of money,
	// or a job that failed or was canceled. KeyReplays means that Sume has given that answer again.
	KeySpent   bool `json:"key_spent"`
	KeyReplays bool `json:"key_bound"`
	// FormerKeys are the first keys of the inputs that were replaced, oldest first.
	// Redis may have lost a job under one.
	FormerKeys []string `json:"former_keys"`
	// KeyHasJob keeps Sume's word that the key has a job, once the error that said so is gone.
	KeyHasJob bool `json:"key_has_job"`
	// DeadJobID is the last job under the key that failed or was canceled.
	DeadJobID string `json:"dead_job_id"`
	// FundsRekeys counts the latest changes of key that were for a lack of money.
	// A redrive starts again at the first of those keys, in case one of them has a job after all.
	// FundsKeysTried is how many the earlier rounds used. Each round may go maxFundsRekeys keys further.
	FundsRekeys    int `json:"funds_rekeys"`
	FundsKeysTried int `json:"funds_walked"`
}

// SaidToHaveJob reports whether Sume has spoken of a job under the key that the request does not know.
func (r *Request) SaidToHaveJob() bool {
	return r.JobID == "" && (r.KeyHasJob || (r.Error != nil && r.Error.Status == http.StatusConflict))
}

// SameWork reports whether the request has c's kind and input, however c spells its id.
func (r *Request) SameWork(c validate.Checked) bool {
	return r.NthKey(0) == c.WithID(r.ID).Key
}

// NthKey is the key that the request has after n changes.
func (r *Request) NthKey(n int) string {
	return validate.NthKey(cmp.Or(r.FirstKey, r.IdempotencyKey), n)
}

// IsReplay reports whether a reply may be Sume's memory of the key rather than its answer
// to this send: the dead job that a redrive wants replaced, or a lack of money that is over.
// balance matters only for a lack of money.
func (r *Request) IsReplay(reply sumeclient.Reply, balance sumeclient.Number) bool {
	f, jobID := reply.Refusal, reply.Job.ID
	d := retrypolicy.Decide(f)
	if r.isOtherAddress(f) { // it names no job, so the key may still be bound to a lack of money
		return r.KeySpent
	}
	if d.Fleet != retrypolicy.HoldFunds {
		if d.SpendsKey {
			jobID = f.JobID()
		}
		return jobID != "" && jobID == r.DeadJobID
	}
	// With no reading of the funds, a redrive is taken to mean that the balance was topped up.
	// So a key that was refused for money before, in this round or an earlier one, counts as replayed.
	metBefore := r.KeySpent || (r.FundsRekeys > 0 && r.FundsRekeys <= r.FundsKeysTried)
	funds := retrypolicy.JudgeFunds(f, balance, r.Now)
	return r.FundsRekeys < r.FundsKeysTried+maxFundsRekeys &&
		(funds == retrypolicy.FundsEnough || (funds == retrypolicy.FundsUnknown && metBefore))
}

// Replayed applies such a reply. If the key has not been refused before, the money may have arrived just
// after the refusal, so the same key is sent again. If it has, Sume is taken to be replaying,
// and the key changes once a lookup has found no live job under it.
func (r *Request) Replayed() {
	r.countSend()
	r.FreeAttempts++
	r.endGrant()
	if r.KeySpent {
		r.KeyReplays, r.Step = true, LookUp
	}
	r.KeySpent = true
}

func (r *Request) rekey() {
	if r.DeadJobID == "" {
		r.FundsRekeys++
	} else {
		r.FundsRekeys, r.FundsKeysTried = 0, 0
	}
	r.useKey(r.Rekeys + 1)
}

// returnToRefusedKey undoes the changes of key that did not help. When a new key was
// refused too, the money really was short, so nothing shows that Sume replays its answer to the old one.
// A job under a later key could then not be found again after a loss of Redis.
func (r *Request) returnToRefusedKey() {
	if r.FundsRekeys > 0 && r.KeySpent && !r.InDoubt() {
		r.useKey(r.Rekeys - r.FundsRekeys)
		r.KeySpent, r.FundsKeysTried, r.FundsRekeys = true, max(r.FundsKeysTried, r.FundsRekeys), 0
	}
}

// useKey moves to the request's nth key, counted from 0.
func (r *Request) useKey(n int) {
	r.FirstKey, r.IdempotencyKey, r.Rekeys = r.NthKey(0), r.NthKey(n), n
	r.KeySpent, r.KeyReplays, r.DeadJobID = false, false, ""
	r.FirstSentAt, r.LastSentAt = time.Time{}, time.Time{}
}
