package sheet

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/sumeq/sumeq/request"
)

func set(templates ...string) func(*Options) {
	return func(o *Options) { o.Set, o.Ignore = templates, []string{"*"} }
}

const products = "SKU,Product name,Model,Count\n0042,\"Mug {Count}, \"\"large\"\" & blue\",MX-1,2\n"

func TestTemplatesRenameAndFillAndKeepACellAsText(t *testing.T) {
	got := requests(t, products, set(
		"id={SKU}", "prompt=Photo of {product name} {{braces}}", "n={Count}", "label.sku=#{SKU}",
		`metadata={"name":"{Product name}","count":{Count}}`, "mask_url=https://a.example/{SKU}.png?name={Product name}",
	))[0]
	require.Equal(t, "0042", got.ID)
	require.Equal(t, map[string]string{"sku": "#0042"}, got.Labels)
	require.JSONEq(t, `{"model":"m","n":2,"prompt":"Photo of Mug {Count}, \"large\" & blue {braces}",
		"metadata":{"name":"Mug {Count}, \"large\" & blue","count":2},
		"mask_url":"https://a.example/0042.png?name=Mug+%7BCount%7D%2C+%22large%22+%26+blue"}`, string(got.Input))

	batchForm := `{"custom_id":"a","method":"POST","body":{"model":"other","prompt":"a tin robot"}}`
	got = requests(t, batchForm, func(o *Options) { o.Set = []string{"id={custom_id}", "input={body}"} })[0]
	require.Equal(t, "a", got.ID)
	require.JSONEq(t, `{"model":"other","prompt":"a tin robot"}`, string(got.Input))

	renamed := requests(t, "Prompts,Group\nboat,toys\n", set("prompt={Prompts}"))
	require.Equal(t, requests(t, "prompt\nboat\n"), renamed, "a renamed column gives the same row id")
}

func TestATemplateThatCannotBeFilledIsRefusedByRow(t *testing.T) {
	for template, want := range map[string]string{
		"prompt={Produkt}":     `column "Produkt": is not in the file, but --set prompt needs it; the columns are "SKU", "Product name"`,
		"prompt=of {Model}":    `row 3, column "Model": is empty, and --set prompt needs it`,
		"prompt={Model":        "a { is not closed",
		"colour={Model}":       `"colour" is no field`,
		"prompt":               "FIELD=TEMPLATE",
		`metadata={"a":{SKU}}`: `row 3, column "SKU": "x" is not a number`,
	} {
		_, err := read(products+"x,Cup,,1\n", set("id={SKU}", template))
		require.ErrorContains(t, err, want, template)
	}
	_, err := read(products, func(o *Options) { o.Set = []string{"id={SKU}", "prompt={Product name}"} })
	require.EqualError(t, err, `row 1, column "Count": is unknown: use it in a template such as --set 'prompt=A photo of {Count}', `+
		`keep it on the record with --set 'label.count={Count}', or skip it with --ignore "Count". Sume's other fields are named input.NAME`)
}

func TestOnlyANameOrAFlagMakesAPlainList(t *testing.T) {
	const list = "a tin robot, waving\na paper boat at dusk\n"
	named := func(name string) func(*Options) { return func(o *Options) { o.Name = name } }
	got := requests(t, list, named("list.TXT"))
	require.Len(t, got, 2)
	require.Equal(t, got, requests(t, list, func(o *Options) { o.List = true }))
	require.Equal(t, got, requests(t, "prompt\n"+list, named("list.txt")))
	for name, text := range map[string]string{"list.csv": list, "-": list, "table.txt": "Prompts\tGroup\nboat\ttoys\n"} {
		_, err := read(text, named(name))
		require.ErrorContains(t, err, "--set", name)
	}
}

func TestAWorkbookIsReadAsItsCellsAreDisplayed(t *testing.T) {
	book := excelize.NewFile()
	defer book.Close()
	padded, err := book.NewStyle(&excelize.Style{CustomNumFmt: new("0000")})
	require.NoError(t, err)
	require.NoError(t, book.SetCellStr("Sheet1", "A1", "Spring catalogue"))
	require.NoError(t, book.SetSheetRow("Sheet1", "A3", &[]string{"ID", "Prompt", "Seed"}))
	require.NoError(t, book.SetSheetRow("Sheet1", "A4", &[]any{42, "a mug", 7}))
	require.NoError(t, book.SetCellStyle("Sheet1", "A4", "A4", padded))
	saved := func() string {
		file, err := book.WriteToBuffer()
		require.NoError(t, err)
		return file.String()
	}
	want := requests(t, "id,prompt,seed\n0042,a mug,7\n")
	require.Equal(t, want, requests(t, saved()))

	_, err = book.NewSheet("Notes")
	require.NoError(t, err)
	require.NoError(t, book.SetCellStr("Notes", "A1", "ask Legal"))
	_, err = read(saved())
	require.ErrorContains(t, err, `the sheets "Sheet1", "Notes": name one with --sheet`)
	first := func(o *Options) { o.Sheet = "sheet1" }
	require.Equal(t, want, requests(t, saved(), first))

	require.NoError(t, book.SetRowVisible("Sheet1", 4, false))
	_, err = read(saved(), first)
	require.ErrorContains(t, err, "row 4: is hidden")
}

func TestACellThatShowsAValueIsNeverReadAsEmpty(t *testing.T) {
	book := excelize.NewFile()
	defer book.Close()
	for i, row := range [][]string{{"prompt", "model", "seed"}, {"a", "other"}, {"b"}, {"c"}} {
		require.NoError(t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &row))
	}
	require.NoError(t, book.MergeCell("Sheet1", "B2", "B3"))
	require.NoError(t, book.SetCellFormula("Sheet1", "C2", `IF(A2="a","",1)`))
	file, err := book.WriteToBuffer()
	require.NoError(t, err)
	require.Equal(t, requests(t, "prompt,model\na,other\nb,other\nc,\n"), requests(t, file.String()))

	require.NoError(t, book.SetCellFormula("Sheet1", "C4", "1+1"))
	file, err = book.WriteToBuffer()
	require.NoError(t, err)
	_, err = read(file.String())
	require.ErrorContains(t, err, "row 4, column seed: the formula in C4 has never been calculated")

	require.NoError(t, book.SetCellFormula("Sheet1", "A5", `IF(A2="a","",1)`))
	require.NoError(t, book.SetCellFormula("Sheet1", "A6", `A2&" at night"`))
	file, err = book.WriteToBuffer()
	require.NoError(t, err)
	_, err = read(file.String())
	require.ErrorContains(t, err, "row 6, column prompt: the formula in A6 has never been calculated")
	require.NotContains(t, err.Error(), "row 5")
}

func TestAColumnThatIsNamedAfterAFieldDoesWhatThePersonMeant(t *testing.T) {
	_, err := read(products, func(o *Options) {
		o.Set, o.Ignore = []string{"id={SKU}", "prompt={Model} {Product name}"}, []string{"Count"}
	})
	require.ErrorContains(t, err, `column "Model": is both a part of the prompt and a field of Sume's`)

	got := requests(t, "id,prompt,model,Photo,Name\na,turn,old,https://a.example/1,'-20% mug\n", set("image_url={Photo}", "label.name={Name}"))[0]
	require.Equal(t, "a", got.ID)
	require.JSONEq(t, `{"model":"m","prompt":"turn","image_url":"https://a.example/1"}`, string(got.Input))
	require.Equal(t, "-20% mug", got.Labels["name"], "an export's guard against formulas is taken off")

	list := requests(t, "a robot, waving\n", set("prompt=Photo of {prompt}"), func(o *Options) { o.Name = "list.txt" })
	require.Contains(t, string(list[0].Input), "Photo of a robot, waving")
	_, err = read("a woman, model, soft light\n", func(o *Options) { o.Name = "list.txt" })
	require.ErrorContains(t, err, "--list")
}

func TestOnlyASignatureIsLeftOutOfALikeness(t *testing.T) {
	likeness := func(query string) string {
		rows, err := read("image_url\nhttps://a.example/img?" + query)
		require.NoError(t, err)
		return rows[0].Likeness
	}
	require.Equal(t, likeness("sv=1&se=2&sig=a"), likeness("sv=1&se=3&sig=b"))
	require.NotEqual(t, likeness("sku=A1&sig=a"), likeness("sku=B2&sig=a"))
	require.NotEqual(t, likeness("sp=1"), likeness("sp=2"))
}

func TestAWorkbookThatUnpacksTooLargeIsRefused(t *testing.T) {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "xl/worksheets/sheet1.xml", Method: zip.Deflate, UncompressedSize64: maxUnpackedBytes + 1})
	require.NoError(t, errors.Join(err, archive.Close()))
	_, err = read(file.String())
	require.ErrorContains(t, err, "256 MiB unpacked")
	require.ErrorContains(t, err, "exceeds")
}

func TestInputsPastTheMemoryLimitComeBackWhole(t *testing.T) {
	text := bytes.NewBufferString("prompt\n")
	long := strings.Repeat("x", 1<<20)
	for n := range keptInMemory>>20 + 2 {
		fmt.Fprintln(text, n, long)
	}
	file, err := Read(context.Background(), text, Options{Defaults: request.Request{Kind: "image", Input: []byte(`{"model":"m"}`)}})
	require.NoError(t, err)
	defer file.Close()
	require.Nil(t, file.Rows[len(file.Rows)-1].Input)
	for n := range file.Rows {
		r, err := file.Request(file.Rows[n])
		require.NoError(t, err)
		require.True(t, fmt.Sprintf(`{"model":"m","prompt":"%d %s"}`, n, long) == string(r.Input), "row %d", n)
	}
}
