package sumetest

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// usualSeconds is the length of a video that names none. Like some of Sume's models, the simulator clamps
// a duration to mostSeconds in silence.
const usualSeconds, mostSeconds = 5, 15

// priceFactors has the resolutions and qualities that cost other than the usual. The figures are invented.
var priceFactors = map[string]float64{`"480p"`: 0.5, `"1080p"`: 2, `"low"`: 0.5, `"high"`: 2}

// settings are the fields of an input that a price depends on. One of another type counts as left out.
type settings struct {
	Prompt     string         `json:"prompt"`
	Duration   jsontext.Value `json:"duration"`
	Seconds    jsontext.Value `json:"duration_seconds"`
	NumImages  jsontext.Value `json:"num_images"`
	N          jsontext.Value `json:"n"`
	Resolution jsontext.Value `json:"resolution"`
	Quality    jsontext.Value `json:"quality"`
}

func settingsIn(input []byte) (s settings) {
	_ = json.Unmarshal(input, &s) // the caller has refused a bad body
	return s
}

// firstNumber returns the first of the values that is a number above 0, or else 0.
func firstNumber(values ...jsontext.Value) float64 {
	for _, value := range values {
		if n, err := strconv.ParseFloat(string(value), 64); err == nil && n > 0 {
			return n
		}
	}
	return 0
}

// billing says what is paid for.
func (s settings) billing(kind string) *billing {
	const mostImages = 10
	if seconds := firstNumber(s.Duration, s.Seconds); seconds > 0 || kind == "video" {
		seconds = min(cmp.Or(seconds, usualSeconds), mostSeconds)
		return &billing{Unit: "output_video_second", Quantity: seconds, Seconds: seconds}
	}
	return &billing{Unit: "image", Quantity: min(cmp.Or(firstNumber(s.NumImages, s.N), 1), mostImages)}
}

// price is the cents that an estimate names, and that the job is charged.
func (s *Server) price(plan Plan, kind string, in settings) int64 {
	if !s.cfg.PriceBySettings {
		return plan.Cents
	}
	b := in.billing(kind)
	cents := float64(plan.Cents) * b.Quantity
	if b.Seconds > 0 {
		cents /= usualSeconds
	}
	cents *= cmp.Or(priceFactors[string(in.Resolution)], 1) * cmp.Or(priceFactors[string(in.Quality)], 1)
	return int64(math.Ceil(cents))
}

// estimate prices a request. Like Sume's, it ignores unknown fields.
func (s *Server) estimate(c Call, _ *http.Request) answer {
	var body struct {
		Model string   `json:"model"`
		Input settings `json:"input"`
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
	kind := "image"
	if slices.Contains(s.cfg.VideoModels, body.Model) {
		kind = "video"
	}
	cents := s.price(s.planFor(kind, body.Input.Prompt), kind, body.Input)
	return ok(&data{
		Model: body.Model, Currency: "USD", USD: dollars(cents), USDMicros: new(cents * microsPerCent),
		Billing: body.Input.billing(kind),
	})
}
