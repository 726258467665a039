package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq"
	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func TestATakeIsAnotherTryUnderTheSameCaps(t *testing.T) {
	s := newMoneyStack(t, sume{})
	s.Start(withBothTokens)
	shop := addCaller(s, "shop")
	setCap(s, "b", "", new(int64(12)))
	s.Enqueue("ana@shop", byCaller("shop"), inBatch("b"), func(r *sumeq.Request) {
		r.Input, r.Labels = raw(`{"model":"m","model_params":{"seed":7},"prompt":"p"}`), map[string]string{"sku": "1"}
		r.ExpiresAt = time.Now().Add(forever)
	})
	s.Enqueue("ana@shop@5", byCaller("shop"), farOff)
	for _, c := range []struct {
		token, path string
		status      int
		want        string
	}{
		{shop, "ana@shop/takes/1", 200, `"id":"ana@shop"`},
		{shop, "ana@shop/takes/2", 201, `"batch":"b","labels":{"sku":"1"},"take":2,"take_of":"ana@shop"`},
		{shop, "ana@shop/takes/2", 200, `"id":"ana@shop@2"`},
		{shop, "ana@shop@2/takes/3", 201, `"id":"ana@shop@3"`},
		{shop, "ana@shop/takes/5", 409, "conflict"},
		{shop, "ana@shop/takes/101", 400, "from 1 to 100"},
		{shop, "ana@shop/takes/two", 400, "from 1 to 100"},
		{addCaller(s, "other"), "ana@shop/takes/2", 404, "not_found"},
	} {
		reply := as(s, c.token, "PUT", "/v1/requests/"+c.path, "")
		require.Equal(t, c.status, reply.Status, c.path)
		require.Contains(t, reply.Body, c.want)
	}
	s.AwaitCount(sumeq.Completed, 3)
	_, err := dialClient(t, s.URL, shop).Take(t.Context(), "ana@shop", 4)
	require.NoError(t, err)
	awaitCap(s, admission.Account{Batch: "b"})
	requireCharged(s, 12)
	bodies := map[string]bool{}
	for _, send := range s.Sends() {
		bodies[send.Body] = true
	}
	require.Len(t, bodies, 3, "each has its own seed")

	require.Regexp(t, `(?s),take,take_of,.*,1,ana@shop,.*,2,ana@shop,`, s.Run("sumeqctl", "export", "--batch=b").OK(t))
	dir := t.TempDir()
	s.Run("sumeqctl", "download", "--batch=b", "--to", dir).OK(t)
	require.ElementsMatch(t, []string{"ana%40shop.png", "ana%40shop@2.png", "ana%40shop@3.png"}, filesIn(t, dir))
}

func TestAFilesTakesAreBoughtOnceAndCorrectedWithTheirRow(t *testing.T) {
	s := newStack(t, sume{})
	s.Start(withBothTokens)
	token := addCaller(s, "shop")
	run := func(sheet string, more ...string) testkit.Exit {
		return withToken(s, token, sheet, "enqueue", append([]string{"--file=-", "--kind=video", "--model=m", "--batch=b"}, more...)...)
	}
	const sheet = "id,prompt,seed\na,a kite,1\nb,a kite,2\n"
	require.Equal(t, 4, strings.Count(run(sheet, "--takes=2", "--wait").OK(t), `"state":"completed"`))
	require.Regexp(t, `total +2 +`, run(sheet, "--takes=3", "--quote").OK(t))
	withToken(s, token, "", "sumeqctl", "pause", "--batch=b").OK(t)
	withToken(s, token, "", "sumeqctl", "reroll", "a", "--take=3", "--yes").OK(t)
	require.Contains(t, run(sheet, "--takes=3").OK(t), "1 new, 5 already known")
	require.Contains(t, run(sheet+"c,a cat,3\nc@2,a dog,4\n", "--takes=2").Err, `row 4, column id: its take 2 would be "c@2"`)
	require.Contains(t, run("id,prompt\n"+strings.Repeat("x", 199)+",p\n", "--takes=2").Err, "longer than 200 bytes")

	require.Contains(t, run(strings.Replace(sheet, "a,a kite", "a,a red kite", 1), "--replace").OK(t), "1 replaced, 2 left as bought")
	one := withToken(s, token, "", "enqueue", "--id=b", "--kind=video", "--model=m", "--prompt=a blue kite", "--replace")
	require.Contains(t, one.Err, "with the job", "its first take is bought")
	require.Equal(t, "a blue kite", s.Entry("b@3").Prompt)
	withToken(s, token, "", "sumeqctl", "resume", "--batch=b").OK(t)
	s.AwaitCount(sumeq.Completed, 6)
	s.RequireCharges(6)
	bodies := map[string]bool{}
	for _, send := range s.Sends() {
		bodies[send.Body] = true
	}
	require.Len(t, bodies, 6)
	require.Equal(t, "a red kite", s.Entry("a@3").Prompt)
}

func TestErasingARequestErasesItsTakesAndTheAddressOfItsOwnPhoto(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	face, logo := photo(1, 1000), photo(2, 1000)
	s.HTTP("POST", "/v1/files", string(face))
	s.HTTP("POST", "/v1/files", string(logo))
	s.Enqueue("other", editOf(refTo(logo)), farOff)
	s.Enqueue("shopper", func(r *sumeq.Request) {
		r.Input = raw(fmt.Sprintf(`{"model":"m","prompt":"p","image_urls":[%q,%q]}`, refTo(face), refTo(logo)))
	})
	s.HTTP("PUT", "/v1/requests/shopper/takes/3", "")
	s.AwaitCount(sumeq.Completed, 2)
	require.Equal(t, 200, s.HTTP("DELETE", "/v1/requests/shopper", "").Status)
	require.Equal(t, "erased", s.Entry("shopper@3").Error.Code)
	require.Equal(t, 409, s.HTTP("PUT", "/v1/requests/shopper/takes/4", "").Status)
	var stored string
	for _, key := range s.Redis.Keys(t.Context(), "sumeq:upload*").Val() {
		stored += fmt.Sprint(s.Redis.HGetAll(t.Context(), key).Val())
	}
	require.Contains(t, stored, s.Sume.Uploads()[1].URL, "another request names the logo")
	require.NotContains(t, stored+fmt.Sprint(s.Entry("shopper").Uploads, s.Entry("shopper@3").Uploads), sumOf(face))
}

func TestATakeThatOutlivesItsOriginalIsErasedByThatID(t *testing.T) {
	s := newStack(t, sume{})
	for _, id := range []string{"old", "new"} {
		s.Enqueue(id)
		s.Cancel(id)
		_, err := s.Client.Take(t.Context(), id, 7)
		require.NoError(t, err)
	}
	s.Edit("old", func(e *store.Entry) { *e = store.Entry{} })
	exit := s.Run("sumeqctl", "erase", "unknown", "old", "new", "--yes")
	require.Contains(t, exit.Out, "3 done, 2 refused", "the two takes count")
	require.True(t, s.Entry("old@7").Erased() && s.Entry("new@7").Erased())
}

func TestARerollCanBeRepeated(t *testing.T) {
	s := newStack(t, sume{})
	s.Start()
	enqueueN(s, "r", 3, inBatch("b"))
	s.AwaitCount(sumeq.Completed, 3)
	require.Contains(t, s.RunWith("n\n", nil, "sumeqctl", "reroll", "r0", "--take=2").Err, "Reroll 1 request(s)?")
	for _, step := range [][2]string{{"r0", "1 done"}, {"r0 r0@2", "0 done"}, {"--batch=b", "2 done"}, {"--batch=b", "0 done"}} {
		require.Contains(t, s.RunWith("y\n", nil, "sumeqctl", strings.Fields("reroll --take=2 "+step[0])...).OK(t), step[1]+", 0 refused")
	}
	s.AwaitCount(sumeq.Completed, 6)

	next := ops.Change{Action: ops.Rerolling, Selection: ops.Selection{IDs: []string{"r1@2", "r1", "r2"}}}
	asked := testkit.Do(s, ops.Preview, ops.PreviewInput{Body: ops.Question{Change: next}})
	require.Equal(t, []ops.Stake{{State: sumeq.Completed, Count: 2, USDCents: 8, Priced: 2}}, asked.Stakes)
	for range 2 {
		testkit.Do(s, ops.Apply, ops.ApplyInput{Body: ops.Answer{Change: next, AskedAt: asked.AskedAt}})
	}
	require.Equal(t, []string{"r1@3", "r2@3"}, listed(s)[6:])
	require.Contains(t, fmt.Sprint(auditLines(s)), "reroll")
}
