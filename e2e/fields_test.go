package e2e

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
)

// This test names the place at which a new field of a request has been forgotten.
func TestEveryFieldOfARequestIsStoredAndOutlivesAReplaceAndATake(t *testing.T) {
	s, hook := newStack(t, sume{}), newReceiver(t, nil)
	s.Start(allow(hook.URL))
	later := time.Now().Add(forever).Truncate(time.Second).UTC()
	full := sumeq.Request{
		ID: "a", Kind: "image", Input: raw(`{"model":"m","prompt":"a"}`), Priority: sumeq.High, Caller: "shop", Batch: "b",
		Labels: map[string]string{"sku": "1"}, RunAt: later, ExpiresAt: later.Add(forever), CallbackURL: hook.URL,
	}
	check := func(id, after string) {
		stored := reflect.ValueOf(*s.Entry(id))
		for field, want := range reflect.ValueOf(full).Fields() {
			require.False(t, want.IsZero(), "give this test's request a %s", field.Name)
			if field.Name != "ID" && field.Name != "Input" {
				got := stored.FieldByName(field.Name)
				require.True(t, got.IsValid(), "a record has no %s", field.Name)
				assert.Equal(t, want.Interface(), got.Interface(), "%s after %s", field.Name, after)
			}
		}
	}

	s.Enqueue("a", func(r *sumeq.Request) { *r = full })
	check("a", "an enqueue")
	replaced := s.HTTP("PUT", "/v1/requests/a", `{"kind":"image","input":{"model":"m","prompt":"another"}}`)
	require.Equal(t, 200, replaced.Status, replaced.Body)
	check("a", "a replace")
	take := s.HTTP("PUT", "/v1/requests/a/takes/2", "")
	require.Equal(t, 201, take.Status, take.Body)
	check("a@2", "a take")
}
