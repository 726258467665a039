package sumeq_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq"
)

func Example() {
	ctx := context.Background()
	client, err := sumeq.Open(redisURL)
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	_, err = client.Enqueue(ctx, sumeq.Request{
		ID:    "sku-1042-hero", // one ID buys at most one job
		Kind:  "image",
		Input: json.RawMessage(`{"model":"gpt-image-2","prompt":"a red kite"}`),
	})
	if err != nil {
		log.Panic(err)
	}
	rec, err := client.Wait(ctx, "sku-1042-hero")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(rec.State, len(rec.Artifacts))
	// Output: completed 1
}

func ExampleClient_EnqueueMany() {
	ctx := context.Background()
	rdb := redis.NewClient(&redis.Options{Addr: redisAddr})
	defer rdb.Close()
	client := sumeq.New(rdb)
	defer client.Close()

	input := json.RawMessage(`{"model":"gpt-image-2","prompt":"a paper boat"}`)
	outcomes, err := client.EnqueueMany(ctx, []sumeq.Request{
		{ID: "boat-1", Kind: "image", Input: input, Batch: "spring", Priority: sumeq.Low},
		{ID: "boat-1", Kind: "image", Input: input},
		{ID: "boat-1", Kind: "video", Input: input},
		{ID: "boat-2", Kind: "image", Input: input, Priority: "urgent"},
	})
	fmt.Println("all stored:", err == nil)
	for _, o := range outcomes {
		var invalid *sumeq.InvalidError
		switch {
		case errors.As(o.Err, &invalid):
			fmt.Println("bad", invalid.Field)
		case errors.Is(o.Err, sumeq.ErrConflict):
			fmt.Println("conflict")
		default:
			fmt.Println("new:", o.Created)
		}
	}
	batch, _ := client.Batch(ctx, "spring")
	fmt.Println("in the batch:", batch.Total)
	// Output:
	// all stored: false
	// new: true
	// new: false
	// conflict
	// bad priority
	// in the batch: 1
}

func ExampleClient_Cancel() {
	ctx := context.Background()
	client, _ := sumeq.Open(redisURL)
	defer client.Close()
	_, _ = client.Enqueue(ctx, sumeq.Request{
		ID: "teaser", Kind: "video", RunAt: time.Now().Add(time.Hour),
		Input: json.RawMessage(`{"model":"seedance-2","prompt":"waves"}`),
	})

	rec, err := client.Cancel(ctx, "teaser")
	fmt.Println(rec.State, err)
	// Output: canceled <nil>
}

func ExampleClient_Get() {
	client, _ := sumeq.Open(redisURL)
	defer client.Close()

	_, err := client.Get(context.Background(), "never-enqueued")
	fmt.Println(errors.Is(err, sumeq.ErrNotFound))
	// Output: true
}

func ExampleClient_Wait() {
	client, _ := sumeq.Open(redisURL)
	defer client.Close()
	_, _ = client.Enqueue(context.Background(), sumeq.Request{
		ID: "tomorrow", Kind: "image", RunAt: time.Now().Add(24 * time.Hour),
		Input: json.RawMessage(`{"model":"gpt-image-2","prompt":"dawn"}`),
	})

	// A deadline ends the waiting, and leaves the request as it is.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	rec, err := client.Wait(ctx, "tomorrow")
	fmt.Println(rec.State, err)
	// Output: queued context deadline exceeded
}

func ExampleClient_Replace() {
	ctx := context.Background()
	client, _ := sumeq.Open(redisURL)
	defer client.Close()
	_ = client.CapBatch(ctx, "autumn", 500) // a batch exists from its cap or its first request
	_ = client.PauseBatch(ctx, "autumn")
	coat := sumeq.Request{ID: "coat", Kind: "image", Batch: "autumn", Input: json.RawMessage(`{"model":"gpt-image-2","prompt":"a cot"}`)}
	_, _ = client.Enqueue(ctx, coat)

	coat.Input = json.RawMessage(`{"model":"gpt-image-2","prompt":"a coat"}`)
	_, err := client.Replace(ctx, coat)
	fmt.Println("replaced:", err == nil)
	_ = client.ResumeBatch(ctx, "autumn")
	_, _ = client.Wait(ctx, "coat")

	coat.Input = json.RawMessage(`{"model":"gpt-image-2","prompt":"a red coat"}`)
	_, err = client.Replace(ctx, coat)
	input, _ := client.Input(ctx, "coat")
	fmt.Println("too late:", errors.Is(err, sumeq.ErrState), string(input))
	// Output:
	// replaced: true
	// too late: true {"model":"gpt-image-2","prompt":"a coat"}
}

func ExampleClient_List() {
	ctx := context.Background()
	client, _ := sumeq.Open(redisURL)
	defer client.Close()
	for _, id := range []string{"hat-1", "hat-2", "hat-3"} {
		_, _ = client.Enqueue(ctx, sumeq.Request{ID: id, Kind: "image", Batch: "hats", Input: json.RawMessage(`{"model":"gpt-image-2","prompt":"a hat"}`)})
	}

	for paging := (sumeq.Paging{Limit: 2}); ; {
		page, err := client.List(ctx, sumeq.Filter{Batch: "hats"}, paging)
		if err != nil {
			log.Panic(err)
		}
		for _, rec := range page.Requests {
			fmt.Println(rec.ID)
		}
		if paging.Cursor = page.NextCursor; paging.Cursor == "" {
			break
		}
	}
	// Output:
	// hat-1
	// hat-2
	// hat-3
}
