package sheet

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

func requiring(columns ...string) func(*Options) { return func(o *Options) { o.Require = columns } }

func TestARowThatIsNoProductIsRefusedUntilRequireSkipsIt(t *testing.T) {
	const merged = `<mergeCells><mergeCell ref="A2:B2"/></mergeCells>`
	for _, c := range []struct{ text, refusal, column string }{
		{"Title,Size,Price\nKites,,\nRed kite,,9\n", `row 2: has only "Kites", so it looks like a heading: skip such rows with --require Price`, "Price"},
		{"Title,Unit price\nKITES\nRed kite,9\n", "--require 'Unit price', or buy them with --require Title", "unit price"},
		{workbook(t, "", merged, "Title|Price", "Kites", "Red kite|9"), "looks like a heading", "Price"},
		{"Handle,Title\nkite,Red kite\nkite,\n", `row 3, column "Title": is empty, and --set prompt needs it: fill it in, or skip such rows with --require Title`, "Title"},
		{`{"Title":"Red kite"} {"Title":null} {"Image":"2.jpg"}`, "--require Title", "Title"},
	} {
		_, err := read(c.text, set("prompt={Title}"))
		require.ErrorContains(t, err, c.refusal)
		require.Equal(t, requests(t, "prompt\nRed kite"), requests(t, c.text, set("prompt={Title}"), requiring(c.column)))
	}

	require.Len(t, requests(t, "Title,Size,Price\nKites,,\nRed kite,1 m,9\n", set("prompt={Title}"), requiring("Title")), 2)
	require.Len(t, requests(t, "Title,Size,Notes\nKite,,\nBoat,,\nMug,large,\n", set("prompt={Title}")), 3, "most rows have one cell")
	require.Len(t, requests(t, "prompt,quality,n\na kite,,\na boat,low,2\n"), 2, "a lone prompt is a request")
	_, err := read("prompt,Approved\na kite,\n", requiring("Approved"))
	require.EqualError(t, err, `the file has no requests: --require skips 1 row(s) with nothing in "Approved": row 2`)
}

func TestHeaderRowSkipsWhatStandsAbove(t *testing.T) {
	headerIn := func(n int) func(*Options) { return func(o *Options) { o.HeaderRow = n } }
	rows := []string{"Type=toys|Version=1|Do not change", "Seller SKU|Name|Brand", "sku|name|brand", "K1|Red kite|Acme"}
	templates, want := set("id={sku}", "prompt={name}"), requests(t, "id,prompt\nK1,Red kite")
	for _, text := range []string{workbook(t, "", "", rows...), strings.ReplaceAll(strings.Join(rows, "\n"), "|", ";")} {
		_, err := read(text, templates)
		require.ErrorContains(t, err, "--header-row 3")
		require.Equal(t, want, requests(t, text, templates, headerIn(3)))
		_, err = read(text, templates, headerIn(9))
		require.ErrorContains(t, err, "--header-row: row 9 is empty")
	}
	require.Equal(t, want, requests(t, strings.Repeat("id,prompt,model\n", 2*headerWithin)+"id,prompt\nK1,Red kite", headerIn(2*headerWithin+1)))
	_, err := read(`{"prompt":"a"}`, headerIn(1))
	require.ErrorContains(t, err, "only a table has a header")
}

func TestATemplateReachesIntoJSON(t *testing.T) {
	for text, template := range map[string]string{
		`{"input":{"title":"Red kite"}}`:                "prompt={input.title}",
		`{"input":{"prompt":"kite"}}`:                   "prompt=Red {input.prompt}",
		`{"shop":{"items":[{"title":"Red kite"}]}}`:     "prompt={shop.items.0.title}",
		`{"a.b":"Red kite"}`:                            "prompt={a.b}",
		"Product\n\"{\"\"title\"\":\"\"Red kite\"\"}\"": "prompt={Product.title}",
	} {
		require.Equal(t, requests(t, "prompt\nRed kite"), requests(t, text, func(o *Options) { o.Set = []string{template} }), text)
	}
	_, err := read(`{"shop":{"items":[]}}`, set("prompt={shop.items.0.title}"))
	require.ErrorContains(t, err, `row 1, column "shop.items.0.title": is empty`)
}

func TestAFieldIsCheckedAgainstItsKindsRouter(t *testing.T) {
	const text = "kind,prompt,duration,quality\nvideo,a,Auto,\nimage,b,,low\nimage,c,5,\nvideo,d,,low\nimage,e,5,\n"
	file, err := Read(context.Background(), strings.NewReader(text), Options{Defaults: request.Request{Input: []byte(`{"model":"m"}`)}})
	require.NoError(t, err)
	require.JSONEq(t, `{"model":"m","prompt":"a","duration":"auto"}`, string(file.Rows[0].Input))
	require.EqualError(t, file.Misfit, "row 4, column duration: is for --kind video, and Sume refuses it under --kind image\n"+
		"row 5, column quality: is for --kind image, and Sume refuses it under --kind video")
}
