package wire

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

type input struct {
	ID string `path:"id"`
	request.Filter
	request.Paging
	Wait time.Duration `query:"wait"`
	IDs  []string      `query:"ids"`
}

// travel writes an input as a call, and reads it as a server would.
func travel(t *testing.T, sent input) (got input, err error) {
	const route = "GET /things/{id}/parts"
	method, target, _, err := Write(route, &sent)
	if err != nil {
		return got, err
	}
	mux, reply := http.NewServeMux(), httptest.NewRecorder()
	mux.HandleFunc(route, func(_ http.ResponseWriter, r *http.Request) { err = Read(r, nil, &got) })
	mux.ServeHTTP(reply, httptest.NewRequest(method, target, nil))
	require.Equal(t, http.StatusOK, reply.Code, target)
	return got, err
}

func FuzzAnInputArrivesAsItWasSent(f *testing.F) {
	f.Add("a/../b?c#d %2F", "x,y&z=1", int64(1500))
	f.Add("{id}", "é\x00\xff", int64(1))
	f.Fuzz(func(t *testing.T, id, text string, n int64) {
		n = max(1, n%1e12)
		sent := input{
			ID: id, IDs: []string{"a" + text}, Wait: time.Duration(n), Paging: request.Paging{Limit: int(n), Cursor: text},
			Filter: request.Filter{
				States: []request.State{request.Queued, request.Failed}, Batch: text, Labels: map[string]string{"k": text},
				Since: time.Unix(n%1e9, n%1e9).UTC(), CallbackFailed: true,
			},
		}
		if got, err := travel(t, sent); !errors.Is(err, request.ErrNotFound) {
			require.NoError(t, err)
			require.Equal(t, sent, got)
		}
	})
}

func FuzzReadQuery(f *testing.F) {
	for _, query := range []string{"state=queued,failed&label=a=b&since=2h", "wait=5&limit=x", "batch=&batch=b", "label=a&nothing=1"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		if err := ReadQuery(values, &input{}); err != nil {
			require.ErrorIs(t, err, request.ErrInvalid)
		}
	})
}

func TestAParameterThatWouldWidenASelectionIsRefused(t *testing.T) {
	for query, field := range map[string]string{
		"btach=b": "btach", "batch=": "batch", "batch=a&batch=b": "batch", "label=a": "label", "label=a=1&label=a=2": "label",
		"since=soon": "since", "callback_failed=maybe": "callback_failed", "wait=soon": "wait",
	} {
		values, _ := url.ParseQuery(query)
		invalid, _ := errors.AsType[*request.InvalidError](ReadQuery(values, &input{}))
		require.NotNil(t, invalid, query)
		require.Equal(t, field, invalid.Field)
	}
	_, err := travel(t, input{ID: "a", Filter: request.Filter{Labels: map[string]string{"a=b": "c"}}})
	require.ErrorIs(t, err, request.ErrInvalid, "it would arrive as the label a")
}
