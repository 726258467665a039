package demo

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/sumeq/sumeq/internal/files/media"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/link"
	"github.com/sumeq/sumeq/request"
)

const reviewTeam, reviewBatch, reviewTakes = "studio", "vase-scenes", 3

// runReview has a team upload its product photos and buy some takes of each, and prints how to sign in as that team.
func runReview(ctx context.Context, operator ops.Session, address string, out io.Writer) error {
	settings := ops.CallerSettings{PerMonth: &ops.Amount{USDCents: new(int64(120_000))}}
	added, err := ops.AddCaller.Call(ctx, operator, ops.CallerInput{ByName: ops.ByName{Name: reviewTeam}, Body: settings})
	if err != nil {
		return err
	}
	team := operator.As(ops.Principal{Name: reviewTeam, Role: validate.Team, Via: "redis"})
	for n, scene := range []string{"desert dunes", "a misty moor", "highland hills", "a vineyard", "a fjord", "rice terraces"} {
		if err := enqueueTakes(ctx, team, n, scene); err != nil {
			return err
		}
	}
	_, err = ops.CapBatch.Call(ctx, team, ops.CapInput{
		Part: ops.Part{Name: reviewBatch}, Body: ops.Amount{USDCents: new(int64(500))},
	})
	fmt.Fprintf(out, "\nTo review pictures as the team %s, sign in with %s at\n%s%s\n",
		reviewTeam, added.Token, address, link.SignIn)
	return err
}

func enqueueTakes(ctx context.Context, team ops.Door, n int, scene string) error {
	content := bytes.NewReader(photo(n))
	examined, err := media.Examine(content, content.Size())
	if err != nil {
		return err
	}
	file, _, err := ops.UploadOnce(ctx, team, ops.Owner{}, content, examined)
	if err != nil {
		return err
	}
	input := fmt.Appendf(nil, `{"model":"gpt-image-2","prompt":"a backdrop for this vase: %s","image_urls":[%q]}`, scene, file.Ref)
	r := request.Request{ID: fmt.Sprint("vase-", 101+n), Kind: "image", Batch: reviewBatch, Input: input}
	_, err = ops.Enqueue.Call(ctx, team, ops.NewRequest{Body: r})
	for take := 2; take <= reviewTakes && err == nil; take++ {
		_, err = ops.Take.Call(ctx, team, ops.TakeInput{ByID: ops.ByID{ID: r.ID}, N: take})
	}
	return err
}
