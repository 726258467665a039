package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
	"github.com/sumeq/sumeq/internal/worker/notify"
)

// lookAlikes are ways to write one id.
var lookAlikes = []string{"caf\u00e9 7", "cafe\u0301 7", " caf\u00e9 7 ", "caf\u00e9\u00a07", "\ufeffcaf\u00e9 7", "ca\u200bf\u00e9 7\u2060"}

func requestWithID(id string) sumeq.Request {
	return sumeq.Request{ID: id, Kind: "image", Input: raw(`{"model":"m","prompt":"p"}`)}
}

func TestIDsThatLookAlikeAreOneRequestByEveryWayIn(t *testing.T) {
	t.Parallel()
	for _, first := range lookAlikes[:3] {
		t.Run(url.PathEscape(first), func(t *testing.T) {
			s := newLightStack(t, sume{})
			s.Start()
			_, err := s.Client.Enqueue(t.Context(), requestWithID(first))
			require.NoError(t, err)
			for _, id := range lookAlikes {
				text, _ := json.Marshal(requestWithID(id))
				resp := s.HTTP("POST", "/v1/requests", string(text))
				require.Equal(t, 200, resp.Status, "%+q", id)
				require.Equal(t, first, testkit.Decode[sumeq.Record](t, resp.Body).ID, "the stored id stays as it was given")
				require.Contains(t, s.HTTP("GET", "/v1/requests/"+url.PathEscape(id)+"?wait=60s", "").Body, `"state":"completed"`)

				for _, file := range []string{string(text), "id,kind,model,prompt\n" + id + ",image,m,p\n"} {
					require.Contains(t, s.RunWith(file, nil, "enqueue", "--file", "-").OK(t), "0 new, 1 already known")
				}
				_, err := s.Client.Enqueue(t.Context(), testkit.Request(id))
				require.ErrorIs(t, err, sumeq.ErrConflict, "its input differs")
			}
			s.RequireCharges(1)
		})
	}
}

func TestLookAlikeIDsInOneCallAreOneRequest(t *testing.T) {
	s := newLightStack(t, sume{})
	var file []byte
	for _, id := range lookAlikes {
		text, _ := json.Marshal(testkit.Request(id))
		file = append(append(file, text...), '\n')
	}
	require.Contains(t, s.RunWith(string(file), nil, "enqueue", "--file", "-").Err, "conflicts with row 1")
	require.Zero(t, s.Status().States[sumeq.Queued])

	outcomes, err := s.Client.EnqueueMany(t.Context(), []sumeq.Request{requestWithID(lookAlikes[1]), requestWithID(lookAlikes[2])})
	require.NoError(t, err)
	require.False(t, outcomes[1].Created)
	require.Equal(t, sumeq.Canceled, s.Cancel(lookAlikes[0]).State)
}

func TestRecordsStoredWithoutFoldingAreIndexedAndKeepTheirExactIDs(t *testing.T) {
	s := newLightStack(t, sume{})
	ctx, folded, twins := t.Context(), lookAlikes[0], lookAlikes[1:3]
	var earlier []sumeq.Request
	for i := range 600 { // more than a page
		earlier = append(earlier, testkit.Request(fmt.Sprint("earlier", i)))
	}
	storeInFormat1(s, earlier...)
	storeInFormat1(s, requestWithID(twins[0]), requestWithID(twins[1]))
	done, err := s.Migration.Run(ctx, notify.Alerts{}, time.Now().Add(testkit.Patience))
	require.NoError(t, err)
	require.True(t, done)

	for _, id := range twins {
		rec, err := s.Client.Enqueue(ctx, requestWithID(folded))
		require.NoError(t, err)
		require.Contains(t, twins, rec.ID, "while either is left, the id is known")
		require.Equal(t, id, s.Entry(id).ID)
		s.Edit(id, func(e *store.Entry) { *e = store.Entry{} })
	}
	require.Empty(t, s.Redis.Keys(ctx, "sumeq:spellings:*").Val())
}
