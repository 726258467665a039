package ops

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/repeat"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/ops/spend"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
)

// SpendInput is the input of Spend.
type SpendInput struct {
	Selection
	By     []string `query:"by" split:"," doc:"day or month (UTC), caller, batch, model or label:NAME; or several. The default is day"`
	Format string   `query:"format" enum:"json,csv"`
}

func (s Session) spend(ctx context.Context, in SpendInput) (spend.Report, error) {
	if len(in.By) == 0 {
		in.By = []string{"day"}
	}
	err := cmp.Or(store.Filter(in.Filter).Check(), s.Who.confine(&in.Caller))
	byLabel := slices.ContainsFunc(in.By, func(by string) bool { return strings.HasPrefix(by, "label:") })
	switch {
	case err != nil:
	case in.Format != "" && in.Format != "json" && in.Format != "csv":
		err = invalid("format", "must be json or csv")
	case !in.Until.IsZero() && !in.Until.After(in.Since):
		err = invalid("until", "must be later than since: it is the first moment that is left out")
	case byLabel || len(in.Labels)+len(in.IDs) > 0:
		err = s.Who.Check(ReadRequests)
	}
	if err != nil {
		return spend.Report{}, err
	}
	q := spend.Query{By: in.By, Filter: store.Filter(in.Filter), Now: s.DB.Now()}
	q.Records = s.entries(ctx, in.IDs, q.Lines())
	if complete, err := s.Migration.Done(ctx); err != nil {
		return spend.Report{}, err
	} else if complete && len(in.IDs) == 0 {
		q.Books = s.Ledger
	}
	if _, confined := s.Who.team(); !confined {
		counts, err := s.Store.Counts(ctx) // before the books, so that a bill which comes meanwhile cannot look unbooked
		if q.EverSpent = counts.SpendUSDCents; err != nil {
			return spend.Report{}, err
		}
	}
	report, err := spend.Sum(ctx, q)
	if s.Who.Check(ReadRequests) != nil && len(report.Unread) > 0 {
		report.Unread = []string{"some records cannot be opened, and are left out"}
	}
	return report, err
}

// EstimateInput is the input of Estimate. Its body is a request's input, whose files need not have been uploaded.
type EstimateInput struct {
	Owner
	Body jsontext.Value
}

// A Price is Sume's estimate, or why it gives none.
type Price struct {
	USDCents *int64  `json:"usd_cents"`
	Seconds  float64 `json:"duration_seconds,omitzero" doc:"The duration that Sume has priced, if it says so"`
	Refusal  string  `json:"refusal,omitzero" doc:"Sume's code and message"`
}

func (s Session) estimate(ctx context.Context, in EstimateInput) (Price, error) {
	if in.Body.Kind() != '{' {
		return Price{}, invalid("input", "must be a JSON object")
	}
	input, priceable, err := s.forEstimate(ctx, in)
	if err != nil || !priceable {
		return Price{Refusal: "its price depends on a file that is not uploaded yet"}, err
	}
	if s.SharesSume {
		if wait, err := s.Ledger.TakeEstimate(ctx, s.Who.Name, s.DB.Now()); err != nil {
			return Price{}, err
		} else if wait > 0 {
			p := NewProblem(http.StatusTooManyRequests, "this token has had its share of this minute's estimates")
			p.RetryAfter = wait
			return Price{}, p
		}
	}
	var price sumeclient.Estimate
	switch f := repeat.Call(ctx, func() (f *sumeclient.Refusal) { price, f = s.Sume.Estimate(ctx, input); return f }); {
	case f == nil || ctx.Err() != nil:
		return Price{USDCents: &price.Cents, Seconds: price.Seconds.Value}, ctx.Err()
	case f.Code == sumeclient.CodeUnreachable:
		return Price{}, fmt.Errorf("%w for an estimate; check SUME_API_BASE_URL: %w", ErrSumeAway, f)
	default:
		return Price{Refusal: f.Code + ": " + f.Message}, nil
	}
}

// forEstimate puts in the addresses of an input's uploads. Any address will do for a picture that is not uploaded yet,
// since only the number of pictures is priced. For a video or a sound, Sume may need to read its length.
func (s Session) forEstimate(ctx context.Context, in EstimateInput) (input []byte, priceable bool, _ error) {
	caller, err := s.ownerOf(in.Owner)
	if err != nil {
		return nil, false, err
	}
	var uploads []ledger.Upload
	for _, ref := range validate.RefsIn(in.Body) {
		uploads = append(uploads, ledger.Upload{Caller: caller, SHA256: ref.SHA256})
	}
	known, _ := s.Ledger.Addresses(ctx, uploads...) // a quote goes on while Redis is away
	with := func(standIn string) []byte {
		return validate.WithAddresses(in.Body, func(sum string) string { return cmp.Or(known[ledger.Upload{Caller: caller, SHA256: sum}], standIn) })
	}
	input = with("https://example.com/picture.png")
	return input, validate.PriceKey("video", input) == validate.PriceKey("video", with("")), nil
}

// Money is what is left at Sume.
type Money struct {
	USD    *float64 `json:"usd" doc:"Null if the key cannot read it"`
	Source string   `json:"source" enum:"sume,dispatcher" doc:"A worker gives the dispatcher's last reading"`
}

func (s Session) balance(ctx context.Context, _ Nothing) (Money, error) {
	if s.SharesSume { // so that no token can use up the key's reads
		overview, err := s.Fleet.Overview(ctx)
		return Money{overview.State.Status(s.Settings, 0, s.DB.Now()).BalanceUSD, "dispatcher"}, err
	} else if usd := s.Sume.Balance(ctx); usd.OK {
		return Money{&usd.Value, "sume"}, nil
	}
	return Money{Source: "sume"}, nil
}
