package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/files/sheet"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/testing/redistest"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A user runs files as enqueue does.
type user struct {
	*ops.Service
	t      *testing.T
	door   ops.Door
	caller string
}

func newUser(t *testing.T) user { return userOf(t, redistest.New(t)) }

func userOf(t *testing.T, rdb *redis.Client) user {
	s := ops.New(rdb, validate.Rules{})
	t.Cleanup(s.Close)
	return user{Service: s, t: t, door: s.As(ops.Direct())}
}

// team is a user of the same store who has a team's token.
func (u user) team(name string) user {
	u.door, u.caller = u.As(ops.Principal{Name: name, Role: validate.Team}), name
	return u
}

// run plans a file, and applies the plan unless it has conflicts.
func (u user) run(text string, opts Options) *Plan {
	u.t.Helper()
	defaults := request.Request{Kind: "image", Caller: u.caller, Input: []byte(`{"model":"m"}`)}
	file, err := sheet.Read(u.t.Context(), strings.NewReader(text), sheet.Options{Defaults: defaults})
	require.NoError(u.t, err, text)
	if opts.Limit == 0 {
		opts.Limit = len(file.Rows)
	}
	p, err := Make(u.t.Context(), u.door, file, opts)
	require.NoError(u.t, err)
	if len(p.Conflicts) == 0 {
		require.NoError(u.t, p.Apply(u.t.Context(), func(int) {}))
	}
	return p
}

func (u user) entry(id string) *store.Entry {
	e, err := u.Store.Load(u.t.Context(), id)
	require.NoError(u.t, err)
	return e
}

func (u user) change(id string, change store.Change) {
	_, err := u.Store.Update(u.t.Context(), id, change)
	require.NoError(u.t, err)
}

func (p *Plan) said() string {
	return fmt.Sprintln(p.Summary(), errors.Join(p.Conflicts...), p.Notes())
}

func kites(labels string) string {
	return "prompt,label.sku\nkite," + strings.Join(strings.Fields(labels), "\nkite,")
}

func TestRowsWithOneInputAreToldApartByTheirLabels(t *testing.T) {
	u := newUser(t)
	abc := u.run(kites("A B C"), Options{}).IDs()
	require.Equal(t, abc[1:], u.run(kites("B C"), Options{}).IDs())
	require.Regexp(t, `row 4, .* but the labels map\["sku":"A"\]`, u.run(kites("B C D"), Options{}).said())
	require.Equal(t, []string{abc[1], abc[2], abc[0]}, u.run(kites("B C D"), Options{Replace: true}).IDs())

	d := u.run(kites("B C D"), Options{Again: true}).IDs()[2]
	require.Equal(t, "D", u.entry(d).Labels["sku"])
	require.Equal(t, []string{d}, u.run(kites("D"), Options{}).IDs())
	oneMoreLabel := u.run("prompt,label.sku,label.run\nkite,D,2\nkite,A,2", Options{})
	require.Contains(t, oneMoreLabel.said(), "labels that they were first given (row 2, 3)")
	require.Equal(t, "0 new, 4 already known, 0 conflicting", u.run(kites("D C B A"), Options{}).Summary())
}

func TestARowIsFoundWhateverNumberItWasGiven(t *testing.T) {
	u := newUser(t)
	last := u.run(kites("H G F E D C B A"), Options{Limit: 1}).IDs()
	require.Equal(t, last, u.run(kites("H"), Options{}).IDs())

	// Requests that were stored with no entry in the index.
	u, all := newUser(t), strings.Fields("A B C D E F G H I J K")
	content, _ := sheet.SplitRowID(last[0])
	for i, sku := range all {
		r := request.Request{ID: sheet.RowID(content, i+1), Kind: "image", Input: []byte(`{"model":"m","prompt":"kite"}`)}
		r.Labels = map[string]string{"sku": sku}
		_, err := ops.Enqueue.Call(t.Context(), u.door, ops.NewRequest{Body: r})
		require.NoError(t, err)
	}
	require.Equal(t, []string{sheet.RowID(content, 11)}, u.run(kites("K"), Options{}).IDs())
	require.Equal(t, []string{sheet.RowID(content, 12)}, u.run(kites("L"), Options{Again: true}).IDs())
}

func TestIDsThatHaveShiftedAreRefusedWithTheRemedyThatIsRight(t *testing.T) {
	u := newUser(t)
	u.run("id,prompt\n1,a\n2,b\n3,c", Options{})
	for _, text := range []string{"id,prompt\n1,new\n2,a\n3,b\n4,c", "id,prompt\n1,b\n2,c", "id,prompt\n1,a\n2,b\n3,new\n4,c"} {
		for _, opts := range []Options{{}, {Replace: true}} {
			said := u.run(text, opts).said()
			require.Regexp(t, `row \d, column id: "\d" has the input that is known as "3", so the ids seem to have shifted`, said)
			require.NotContains(t, said, "--replace")
		}
	}
	require.Equal(t, "1 new, 3 already known, 0 conflicting", u.run("id,prompt\n4,new\n1,a\n2,b\n3,c", Options{}).Summary())
	require.Contains(t, u.run("id,prompt\n1,b\n2,a", Options{Replace: true, Again: true}).Summary(), "2 replaced")
}

func TestARepeatedRowIsCalledSo(t *testing.T) {
	p := newUser(t).run("id,prompt\na,kite\na,kite", Options{})
	require.Regexp(t, `^1 new, 0 already known, 0 conflicting, 1 repeated .*earlier row.*\(row 3\)`, p.said())
	require.Equal(t, []string{"a", "a"}, p.IDs())
}

func TestAReceiptStandsForItsRowUnlessThatCouldBeAnother(t *testing.T) {
	u := newUser(t)
	u.team("other").run(kites("B C D"), Options{})
	u = u.team("shop")
	ids := u.run(kites("B C D"), Options{}).IDs()
	u.change(ids[0], func(e *store.Entry) error { e.RequestCancel(); return nil })
	require.NoError(t, u.Store.Forget(t.Context(), time.Now().Add(time.Hour), time.Now().Add(time.Hour)))
	u.change(ids[2], (*store.Entry).Erase)
	again := u.run(kites("D C B"), Options{})
	require.Equal(t, []string{ids[2], ids[1], ids[0]}, again.IDs())
	require.Regexp(t, `0 new, 3 already known.*expired.*\(row 4\).*erased.*\(row 2\)`, again.said())

	require.Contains(t, u.run(kites("A B C D"), Options{}).said(), "row 5, column id: it has no id, and either it or row 2 is")
	named := u.run("id,prompt,label.sku\na,kite,A\n,kite,B\n,kite,C\n,kite,D", Options{})
	require.Contains(t, named.Summary(), "1 new, 3 already known")
}

// A line is a row as the person means it. Its request is the id under which it was last accepted.
type line struct{ id, prompt, sku, request string }

// A draft is a file that is edited at random.
type draft struct {
	*rand.Rand
	lines []line
	// The rest is how it is saved, or makes new names.
	json      bool
	signature int
	names     int
}

func (d *draft) name() string { d.names++; return fmt.Sprintf("%03d", d.names) }

// edit makes one change. A line that it changes no longer has a request for certain.
func (d *draft) edit() {
	i := d.IntN(len(d.lines))
	switch l := &d.lines[i]; d.IntN(10) {
	case 0:
		d.Shuffle(len(d.lines), func(a, b int) { d.lines[a], d.lines[b] = d.lines[b], d.lines[a] })
	case 1, 2, 3:
		d.lines = slices.Insert(d.lines, i, d.newLine())
	case 4:
		if len(d.lines) > 1 {
			d.lines = slices.Delete(d.lines, i, i+1)
		}
	case 5: // with an id it is the same request, and without one it is another
		d.lines = append(d.lines, line{id: l.id, prompt: l.prompt, sku: l.sku})
	case 6:
		l.sku, l.request = d.name(), ""
	case 7:
		d.json = !d.json
	case 8:
		d.signature++
		for i := range d.lines {
			if d.lines[i].prompt == "signed" {
				d.lines[i].request = ""
			}
		}
	case 9:
		l.id, l.request = cmp.Or(strings.TrimLeft(l.id, "0"), d.name()), "" // it loses its zeros, or is filled in
	}
}

func (d *draft) newLine() line {
	l := line{prompt: []string{"kite", "boat", "signed"}[d.IntN(3)], sku: fmt.Sprint(d.IntN(6))}
	if d.IntN(4) == 0 {
		l.id = d.name()
	}
	return l
}

func (d *draft) text() string {
	text, format := "id,prompt,label.sku,image_url\r\n", "%s,%s,%s,%s\r\n"
	if d.json {
		text, format = "", `{"id":%q,"prompt":%q,"label.sku":%q,"image_url":%q}`+"\n"
	}
	for _, l := range d.lines {
		url := "https://example.com/a.png"
		if l.prompt == "signed" {
			url += fmt.Sprint("?sig=", d.signature)
		}
		text += strings.ReplaceAll(fmt.Sprintf(format, l.id, l.prompt, l.sku, url), `"id":"",`, "")
	}
	return text
}

// wanted counts, by prompt, the requests that the file asks for.
func (d *draft) wanted() map[string]int {
	counts, seen := map[string]int{}, map[string]bool{}
	for _, l := range d.lines {
		if l.id == "" || !seen[l.id] {
			counts[l.prompt]++
		}
		seen[l.id] = true
	}
	return counts
}

func TestNoEditToAFileSkipsARowOrBuysOneTwiceInSilence(t *testing.T) {
	refusals, rdb := 0, redistest.New(t)
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			require.NoError(t, rdb.FlushAll(t.Context()).Err())
			u, d := userOf(t, rdb), &draft{Rand: rand.New(rand.NewPCG(seed, 0))}
			d.lines = []line{d.newLine(), d.newLine(), d.newLine()}
			if seed%2 == 1 { // another team has the ids that the rows would get
				u.team("other").run("prompt,image_url\n"+strings.Repeat("kite,https://example.com/a.png\n", 3), Options{})
				u = u.team("shop")
			}
			var bought []line
			for range 12 {
				if d.edit(); checkRun(u, d, &bought) {
					refusals++
				}
			}
		})
	}
	require.Greater(t, refusals, 25)
}

// checkRun runs a draft, and answers a refusal with --again. bought lists the requests that have been stored.
func checkRun(u user, d *draft, bought *[]line) (refused bool) {
	count := func(lines []line, test func(line) bool) int { return len(where(lines, test)) }
	text := d.text()
	p := u.run(text, Options{})
	story := text + p.said()
	if refused = len(p.Conflicts) > 0; refused {
		require.Regexp(u.t, `^row \d+, `, p.Conflicts[0].Error())
		require.True(u.t, slices.ContainsFunc(d.lines, func(l line) bool {
			leftOver := func(b line) bool {
				return b.prompt == l.prompt && count(d.lines, func(o line) bool { return o.request == b.request }) == 0
			}
			return l.request == "" && count(*bought, leftOver) > 0
		}), "it is refused, but no changed row has a leftover request\n%s", story)
		if p = u.run(text, Options{Again: true}); len(p.Conflicts) > 0 { // a known id has a new signature
			p = u.run(text, Options{Again: true, Replace: true})
		}
		if len(p.Conflicts) > 0 { // which cannot be corrected beside new rows that have no id
			require.Contains(u.t, p.said(), "--replace cannot tell", story)
			return true
		}
	}
	for _, r := range p.fresh {
		e := u.entry(r.ID)
		*bought = append(*bought, line{prompt: e.Prompt, sku: e.Labels["sku"], request: r.ID})
		total := count(*bought, func(b line) bool { return b.prompt == e.Prompt })
		require.True(u.t, refused || total <= d.wanted()[e.Prompt], "row %d is bought twice\n%s", r.Number, story)
	}
	for i, id := range p.IDs() {
		l, e := &d.lines[i], u.entry(id)
		require.Equal(u.t, l.prompt, e.Prompt, story)
		if l.id == "" {
			require.Equal(u.t, l.sku, e.Labels["sku"], "a row has another's request\n%s", story)
			require.NotContains(u.t, p.IDs()[:i], id, "a row is skipped\n%s", story)
		}
		identical := count(*bought, func(b line) bool { return b.prompt == l.prompt && b.sku == l.sku })
		if l.request != "" && (l.id != "" || identical == 1) {
			require.Equal(u.t, l.request, id, "a row has lost its id\n%s", story)
		}
		l.request = id
	}
	repeat := u.run(text, Options{})
	require.Equal(u.t, []any{0, 0, p.IDs()}, []any{repeat.created, repeat.conflicting, repeat.IDs()}, story)
	return refused
}
