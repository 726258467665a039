package sumeclient

import (
	"context"
	"encoding/json"
	"net/http"
)

// estimateData is the fields of an estimate.
type estimateData struct {
	USD     Number `json:"usd"`
	Micros  Number `json:"usd_micros"`
	Billing struct {
		Seconds Number `json:"duration_seconds"`
	} `json:"billing"`
}

// An Estimate is what a submit would cost.
type Estimate struct {
	// Cents is rounded up.
	Cents int64
	// Seconds is the duration that Sume has priced. It may have clamped the one that was asked for.
	Seconds Number
}

func (e estimateData) cents() *int64 {
	switch {
	case e.Micros.OK:
		return wholeCents(e.Micros.Value / 10_000)
	case e.USD.OK:
		return wholeCents(e.USD.Value * 100)
	}
	return nil
}

// Estimate asks what a submit with this body would cost. The call is free.
// It carries no API key, so it draws on this machine's own rate limit and not on the key's writes.
func (c *Client) Estimate(ctx context.Context, body []byte) (Estimate, *Refusal) {
	var input fields
	_ = json.Unmarshal(body, &input) // Sume refuses what is no object
	question := struct {
		Model json.RawMessage `json:"model"`
		Input fields          `json:"input"`
	}{input["model"], input}
	delete(input, "model")
	text, _ := json.Marshal(question) // every value was just read as JSON
	r := c.send(ctx, call{method: http.MethodPost, path: "/v1/open/estimate", body: text, timeout: readTimeout}).
		require(func(r Reply) bool { return r.estimate.cents() != nil })
	if r.Refusal != nil {
		return Estimate{}, r.Refusal
	}
	return Estimate{Cents: *r.estimate.cents(), Seconds: r.estimate.Billing.Seconds}, nil
}
