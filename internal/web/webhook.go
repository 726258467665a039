package web

import (
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/sumeclient"
)

// WebhookPath is where Sume's webhooks arrive.
const WebhookPath = "/v1/sume/webhook"

// webhook needs no token, since each delivery is signed.
// It has its own room for bodies, so that strangers cannot take the producers'.
func (s *Server) webhook() handler {
	refusals := s.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	return withBody(s.limits.webhookBodies, maxOtherBytes, func(w http.ResponseWriter, r *http.Request, body []byte) error {
		if s.WebhookSecret == "" {
			return ops.NewProblem(http.StatusNotFound, "webhooks are off; SUMEQ_PUBLIC_URL and SUME_WEBHOOK_SECRET turn them on")
		}
		jobID, err := sumeclient.VerifyWebhook(s.WebhookSecret, r.Header, body, time.Now())
		if err != nil {
			refusals.Warn().Err(err).Msg("refused a webhook")
			return ops.NewProblem(http.StatusUnauthorized, err.Error())
		}
		protectConn(r)
		if err := s.Service.Store.WebhookCame(r.Context(), jobID); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}
