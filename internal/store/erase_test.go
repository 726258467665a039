package store

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// eachText visits the exported fields below v that can hold text.
func eachText(v reflect.Value, visit func(name string, field reflect.Value)) {
	for i := range v.NumField() {
		switch about, field := v.Type().Field(i), v.Field(i); {
		case !about.IsExported():
		case field.Kind() == reflect.Struct:
			eachText(field, visit)
		case field.Kind() == reflect.String || field.Kind() == reflect.Slice || field.Kind() == reflect.Map:
			visit(about.Name, field)
		}
	}
}

// A field that is added to one of the groups that are kept whole shows up here.
func TestOnlyTheseTextsOutliveAnErasure(t *testing.T) {
	var e Entry
	eachText(reflect.ValueOf(&e).Elem(), func(_ string, field reflect.Value) {
		switch field.Kind() {
		case reflect.String:
			field.SetString("text")
		case reflect.Slice:
			field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		default:
			field.Set(reflect.MakeMap(field.Type()))
		}
	})
	e.Save = &request.Delivery{State: request.DeliveryPending}
	e.strip()
	var kept []string
	eachText(reflect.ValueOf(e), func(name string, field reflect.Value) {
		if !field.IsZero() {
			kept = append(kept, name)
		}
	})
	require.ElementsMatch(t, strings.Fields(`ID Kind Model State Priority Caller Batch TakeOf IdempotencyKey JobID Cancel Erasure Step
		PricedAs SendingMark WebhookURL FirstKey FormerKeys DeadJobID DoubtMark Copies TaskID TaskQueue TaskGroup`), kept)
}

func TestTheTasksOfUndeliveredCallbacksAreBoundedAndGoWithTheirRecord(t *testing.T) {
	s, _ := newStore(t)
	const origin = "https://shop.example.com"
	ctx, rules := t.Context(), validate.Rules{CallbackOrigins: []string{origin}}
	change := func(id string, change Change) {
		_, err := s.Update(ctx, id, change)
		require.NoError(t, err)
	}
	waiting := func() int {
		tasks, err := s.Tasks.ListPendingTasks(queue.Callback(origin), asynq.PageSize(1000))
		require.NoError(t, err)
		return len(tasks)
	}
	for i, end := range []func(id string){
		func(id string) { change(id, (*Entry).Erase) },
		func(id string) {
			change(id, func(e *Entry) error { return ChangedIf(e.StopCallback(false)) })
			require.NoError(t, s.Forget(ctx, time.Now().Add(time.Hour), time.Now().Add(time.Hour)))
		},
	} {
		r := request.Request{ID: fmt.Sprint(i), Kind: "image", Input: []byte(`{}`), CallbackURL: origin}
		require.NoError(t, s.Enqueue(ctx, rules, []request.Request{r}, nil)[0].Err)
		change(r.ID, cancel)
		for range maxEarlierCallbacks + 2 {
			change(r.ID, func(e *Entry) error { e.WithdrawCancel(); return e.Redrive() })
			change(r.ID, cancel)
		}
		require.Equal(t, maxEarlierCallbacks+1, waiting())
		end(r.ID)
		require.Zero(t, waiting())
	}
}
