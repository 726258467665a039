package sheet

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// formats are the styles of workbook, so that s="1" is the first.
var formats = []string{"General", "0.0", "0000", "m/d/yy h:mm", "0%", "$#,##0.00", "yyyy-mm-dd", `\S\K\U\-0`, `0 \s`}

// workbook writes an .xlsx file by hand, as libraries do. Its rows are cells between bars: text, or else XML from the c
// on. settings go into its workbook.xml, and more follows the rows. The relationship "kite" is a link.
func workbook(t *testing.T, settings, more string, rows ...string) string {
	t.Helper()
	var data, numFmts, xfs strings.Builder
	for _, row := range rows {
		data.WriteString("<row>")
		for c := range strings.SplitSeq(row, "|") {
			if !strings.Contains(c, ">") {
				c = `t="inlineStr"><is><t>` + c + "</t></is>"
			}
			data.WriteString("<c " + c + "</c>")
		}
		data.WriteString("</row>")
	}
	for i, format := range formats {
		fmt.Fprintf(&numFmts, `<numFmt numFmtId="%d" formatCode="%s"/>`, 164+i, format)
		fmt.Fprintf(&xfs, `<xf numFmtId="%d"/>`, 164+i)
	}
	const schemas = "http://schemas.openxmlformats.org/"
	const spaces = `="` + schemas + `spreadsheetml/2006/main" xmlns:r="` + schemas + `officeDocument/2006/relationships">`
	relationship := func(id, typ, target string) string {
		return fmt.Sprintf(`<Relationships xmlns="%spackage/2006/relationships">
			<Relationship Id=%q Type="%[1]sofficeDocument/2006/relationships/%[3]s" Target=%q/></Relationships>`, schemas, id, typ, target)
	}
	// The sheet's elements have a prefix, as those of .NET's libraries do.
	sheet := regexp.MustCompile(`</?`).ReplaceAllString("<worksheet xmlns:x"+spaces+"<sheetData>"+data.String()+"</sheetData>"+more+"</worksheet>", "${0}x:")
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for name, content := range map[string]string{
		"_rels/.rels":                    relationship("book", "officeDocument", "xl/workbook.xml"),
		"xl/workbook.xml":                "<workbook xmlns" + spaces + `<sheets><sheet name="S" sheetId="1" r:id="s"/></sheets>` + settings + "</workbook>",
		"xl/_rels/workbook.xml.rels":     relationship("s", "worksheet", "/xl/worksheets/s.xml"),
		"xl/styles.xml":                  fmt.Sprintf("<styleSheet xmlns%s<numFmts>%s</numFmts><cellXfs><xf/>%s</cellXfs></styleSheet>", spaces, &numFmts, &xfs),
		"xl/worksheets/s.xml":            sheet,
		"xl/worksheets/_rels/s.xml.rels": relationship("kite", "hyperlink", "https://a.example/kite"),
	} {
		part, err := archive.Create(name)
		require.NoError(t, err)
		_, err = io.WriteString(part, content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return file.String()
}

// number is a cell for workbook.
func number(value, format string) string {
	return fmt.Sprintf(`s="%d"><v>%s</v>`, slices.Index(formats, format)+1, value)
}

func TestNumbersAndTimesTakeTheStoredValueAndTextTheDisplayed(t *testing.T) {
	utc := func(o *Options) { o.Zone = time.UTC }
	for _, c := range []struct{ column, value, format, want string }{
		{"input.strength", "0.35000000000000003", "0.0", "0.35"},
		{"input.strength", "0.355", "0%", "0.355"},
		{"input.budget", "1234.567", "$#,##0.00", "1234.567"},
		{"input.ratio", "0.333333333333333", "General", "0.333333333333333"},
		{"duration", "5", `0 \s`, "5"},
		{"seed", "4006381333931", "General", "4006381333931"},
		{"id", "4006381333931", "General", "4006381333931"},
		{"label.ean", "4006381333931", "General", "4006381333931"},
		{"run_at", "46450.375", "m/d/yy h:mm", "2027-03-04 09:00"},
		{"run_at", "46450.375", "yyyy-mm-dd", "2027-03-04 09:00"},
		{"id", "42", "0000", "0042"},
		{"input.code", "42", "0000", "0042"},
		{"input.code", "42", `\S\K\U\-0`, "SKU-42"},
		{"input.day", "46450", "yyyy-mm-dd", "2027-03-04"},
		{"label.price", "19.5", "$#,##0.00", "$19.50"},
	} {
		book := workbook(t, "", "", "prompt|"+c.column, "kite|"+number(c.value, c.format))
		require.Equal(t, requests(t, "prompt,"+c.column+"\nkite,"+c.want, utc), requests(t, book, utc), c)
	}

	book := workbook(t, `<workbookPr date1904="1"/>`, "", "EAN|Price|From|Until", strings.Join([]string{
		number("4006381333931", "General"), number("19.555", "$#,##0.00"), number("44988.375", "m/d/yy h:mm"), `t="d"><v>2027-03-05T09:00:00</v>`,
	}, "|"))
	got := requests(t, book, utc, set(
		"prompt=Only {Price}", "mask_url=https://a.example/{EAN}.jpg", `metadata={"price":{Price}}`, "run_at={From}", "expires_at={Until}",
	))[0]
	require.JSONEq(t, `{"model":"m","prompt":"Only $19.56","mask_url":"https://a.example/4006381333931.jpg","metadata":{"price":19.555}}`, string(got.Input))
	require.Equal(t, time.Date(2027, 3, 4, 9, 0, 0, 0, time.UTC), got.RunAt)
	require.Equal(t, got.RunAt.AddDate(0, 0, 1), got.ExpiresAt)

	for text, want := range map[string]string{
		workbook(t, "", "", "prompt|duration", "kite|"+number("4.96", "0.0")):            "4.96 is not a whole number",
		workbook(t, "", "", "prompt|duration", "kite|"+number("46450", "yyyy-mm-dd")):    "is not a number",
		workbook(t, "", "", "prompt", number("12345678901234500", "General")):            "has rounded",
		workbook(t, "", "", "prompt|run_at", "kite|"+number("46450.375", "m/d/yy h:mm")): "--timezone",
	} {
		_, err := read(text)
		require.ErrorContains(t, err, want)
	}
	_, err := read("EAN\n4.00638E+12", set("mask_url=https://a.example/{EAN}.jpg"))
	require.ErrorContains(t, err, `row 2, column "EAN": a spreadsheet has rounded`)
}

func TestAFormulaCountsOnlyWithItsResult(t *testing.T) {
	const asks = `<calcPr fullCalcOnLoad="1"/>`
	for _, c := range []struct{ settings, cell, want string }{
		{asks, `><f>LOWER("LOW")</f><v>0</v>`, "refused"},
		{"", `><f>LOWER("LOW")</f><v>0</v>`, "refused"},
		{"", `><f>LOWER("LOW")</f>`, "refused"},
		{asks, `t="str"><f>LOWER("LOW")</f><v>high</v>`, "refused"},
		{asks, `><f>IF(1=1,"",1)</f><v>0</v>`, "refused"},
		{asks, `><f>UNHEARDOF()</f><v>0</v>`, "refused"},
		{"", `><f>UNHEARDOF()</f><v/>`, "refused"},
		{"", `t="str"><f>IMAGE("https://a.example/kite")</f><v/>`, "refused"},
		{asks, `t="str"><f>LOWER("LOW")</f><v>low</v>`, "low"},
		{asks, `><f>1-1</f><v>0</v>`, "0"},
		{asks, `><f>IF(1=1,"",1)</f>`, ""},
		{"", `t="str"><f>UNHEARDOF()</f><v>low</v>`, "low"},
		{"", `t="str"><f>UNHEARDOF()</f><v/>`, ""},
		{"", `><f>UNHEARDOF()</f><v>0</v>`, "0"},
	} {
		book := workbook(t, c.settings, "", "prompt|quality", "kite|"+c.cell)
		if c.want != "refused" {
			require.Equal(t, requests(t, "prompt,quality\nkite,"+c.want), requests(t, book), c)
			continue
		}
		unused := func(o *Options) { o.Ignore = []string{"quality"} }
		require.Equal(t, requests(t, "prompt\nkite"), requests(t, book, unused), c)
		for _, use := range []func(*Options){func(*Options) {}, set("prompt={prompt} in {quality}"), requiring("quality")} {
			_, err := read(book, use)
			require.ErrorContains(t, err, "the formula in B2", c)
		}
	}
}

func TestAMediaFieldTakesALinksTarget(t *testing.T) {
	const links = `<hyperlinks><hyperlink ref="A2" r:id="kite"/><hyperlink ref="B2" r:id="kite"/><hyperlink ref="B4" r:id="kite"/></hyperlinks>`
	book := workbook(t, "", links, "prompt|mask_url", "a|View photo",
		`b|t="str"><f>HYPERLINK("https://a.example/boat","View")</f><v>View</v>`, "c|https://a.example/typed")
	plain := "prompt,mask_url\na,https://a.example/kite\nb,https://a.example/boat\nc,https://a.example/typed"
	require.Equal(t, requests(t, plain), requests(t, book))
	asList := set("image_urls=https://a.example/logo {mask_url}")
	require.Equal(t, requests(t, plain, asList), requests(t, book, asList))
}

// The ids are those that the last release gave. With others, these files would buy again.
func TestRowsThatWereReadRightlyKeepTheirIDs(t *testing.T) {
	book := workbook(t, "", "", "Name|Price|Code|Day|input.strength|seed", strings.Join([]string{
		`t="str"><f>LOWER("KITE")</f><v>kite</v>`, number("19.5", "$#,##0.00"), number("42", "0000"), number("46450", "yyyy-mm-dd"),
		number("0.5", "0.0"), number("7", "0000"),
	}, "|"))
	templates := func(o *Options) { o.Set = []string{"prompt={Name} at {Price}", "input.code={Code}", "input.day={Day}"} }
	require.Equal(t, "row-db5ca8562c9ea2f2c14bfd93-1", requests(t, book, templates)[0].ID)
	for text, id := range map[string]string{
		"image_urls\nhttps://a.example/w_1,h_2/x.png,https://a.example/my y.png":                              "row-73435ec3cc325b1749c7a1df-1",
		`{"input":{"image":{"url":"https://a.example/\u0078","type":"image"}}}`:                               "row-3daeb681430736b6b254bebf-1",
		`{"frame_images":[{ "type":"image_url", "image_url":{"url":"https://a.example/x"} }],"duration":4.0}`: "row-be1b7f84a8477950f7bcb29a-1",
	} {
		require.Equal(t, id, requests(t, text)[0].ID, text)
	}
}
