package sumetest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	microsPerCent = 10_000
	// endlessCents is the balance shown when Config sets none.
	endlessCents = 100_000_000
)

func notForThisKey() answer {
	return refuse(403, "open_key_route_not_allowed", "This key may not use this route.")
}

func (s *Server) balanceCents() int64 { return *cmp.Or(s.cfg.BalanceCents, new(int64(endlessCents))) }

func (s *Server) modelKeyBalance(Call, *http.Request) answer {
	if s.cfg.HideBalance || s.cfg.FullKey {
		return notForThisKey()
	}
	cents := s.balanceCents()
	return ok(&data{Balance: encode(float64(cents) / 100), BalanceMicros: new(cents * microsPerCent), Currency: "USD"})
}

func (s *Server) fullKeyBalance(Call, *http.Request) answer {
	if s.cfg.HideBalance || !s.cfg.FullKey {
		return notForThisKey()
	}
	cents := s.balanceCents()
	b := fullBalance{Credits: cents * 5 / 8, USD: dollars(cents), State: "funded"}
	if cents <= 0 {
		b.State = "empty"
	}
	return ok(&data{Balance: encode(b)})
}

func (s *Server) account(Call, *http.Request) answer {
	if !s.cfg.FullKey {
		return notForThisKey()
	}
	return ok(&data{Account: &account{WorkspaceID: s.id}})
}

// estimate prices a request with Config.Plan. Like Sume's, it ignores unknown fields.
func (s *Server) estimate(c Call, _ *http.Request) answer {
	var body struct {
		Model string `json:"model"`
		Input struct {
			Prompt   string         `json:"prompt"`
			Duration jsontext.Value `json:"duration"`
			Seconds  jsontext.Value `json:"duration_seconds"`
		} `json:"input"`
	}
	if err := json.Unmarshal([]byte(c.Body), &body); err != nil {
		return refuse(400, "bad_request", "The body is not valid JSON.")
	}
	if body.Model == "" {
		return refuse(400, "invalid_request", "An estimate needs a model.")
	}
	if s.cfg.HidePrices {
		return refuse(404, "model_not_found", "The catalog has no such model.")
	}
	cents := s.planFor(s.kindOf(body.Model), body.Input.Prompt).Cents
	return ok(&data{
		Model: body.Model, Currency: "USD", USD: dollars(cents), USDMicros: new(cents * microsPerCent),
		Billing: billingOf(s.kindOf(body.Model), body.Input.Duration, body.Input.Seconds),
	})
}

// billingOf says what an estimate has priced. Like some of Sume's, it clamps a duration in silence.
func billingOf(kind string, durations ...jsontext.Value) *billing {
	const usualSeconds, mostSeconds = 5, 15
	for _, duration := range durations {
		if seconds, err := strconv.ParseFloat(string(duration), 64); err == nil {
			return &billing{Unit: "output_video_second", Quantity: min(seconds, mostSeconds), Seconds: min(seconds, mostSeconds)}
		}
	}
	if kind == "video" {
		return &billing{Unit: "output_video_second", Quantity: usualSeconds, Seconds: usualSeconds}
	}
	return &billing{Unit: "image", Quantity: 1}
}

func (s *Server) kindOf(model string) string {
	if slices.Contains(s.cfg.VideoModels, model) {
		return "video"
	}
	return "image"
}
