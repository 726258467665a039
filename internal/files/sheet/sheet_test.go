package sheet

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/sumeq/sumeq/request"
)

func read(text string, changes ...func(*Options)) ([]*Row, error) {
	opts := Options{Defaults: request.Request{Kind: "image", Input: []byte(`{"model":"m"}`)}, Ignore: []string{"Notes"}}
	for _, change := range changes {
		change(&opts)
	}
	file, err := Read(context.Background(), strings.NewReader(text), opts)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Rows, nil
}

func requests(t *testing.T, text string, changes ...func(*Options)) (list []request.Request) {
	t.Helper()
	rows, err := read(text, changes...)
	require.NoError(t, err)
	for _, row := range rows {
		list = append(list, row.Request)
	}
	return list
}

const clean = `id,kind,prompt,duration,generate_audio,aspect_ratio,input.guidance,label.team,run_at
007,video,1984,4,true,16:9,7.5,web,2027-03-01T09:00:00Z
café,,"a ""red"" kite, high
above",,,,,,
`

func TestCellsHaveTheirFieldsTypes(t *testing.T) {
	require.Equal(t, []request.Request{{
		ID: "007", Kind: "video", Priority: "default", Labels: map[string]string{"team": "web"}, RunAt: time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC),
		Input: []byte(`{"aspect_ratio":"16:9","duration":4,"generate_audio":true,"guidance":7.5,"model":"m","prompt":"1984"}`),
	}, {
		ID: "café", Kind: "image", Priority: "default", Input: []byte(`{"model":"m","prompt":"a \"red\" kite, high\nabove"}`),
	}}, requests(t, clean))

	for text, want := range map[string]string{
		"prompt\nsalt, pepper; a 12\" plate\n":                                   `{"prompt":"salt, pepper; a 12\" plate"}`,
		"input.code,input.x,input.s,input.o\n007,-0.50,\"\"\"12\"\"\",[1]\n":     `{"code":"007","o":[1],"s":"12","x":-0.5}`,
		"image_urls\nhttps://a.example/w_1,h_2/x.png, https://a.example/y.png\n": `{"image_urls":["https://a.example/w_1,h_2/x.png","https://a.example/y.png"]}`,
		"| prompt | input.cfgScale |\n|---|:-:|\n| a | 7 |\n":                    `{"cfgScale":7,"prompt":"a"}`,
		"Task\nprompt,notes\na,b\n":                                              `{"prompt":"a"}`,
		"input\tprompt\n{\"model\":\"m\"}\tp\n":                                  `{"prompt":"p"}`,
		"prompt,draft,seed,background\np,Yes,7.0,transparent\n":                  `{"background":"transparent","draft":true,"prompt":"p","seed":7}`,
		`{"prompt":"p","background":{"output":"mask"},"seed":"7"}`:               `{"background":{"output":"mask"},"prompt":"p","seed":7}`,
	} {
		require.Equal(t, want, strings.NewReplacer(`"model":"m",`, "", `,"model":"m"`, "").Replace(string(requests(t, text)[0].Input)))
	}
}

func TestEveryWayOfSavingGivesTheSameRequests(t *testing.T) {
	with := func(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(clean) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(", ", ", ", ",", "\t", "\n", "\r\n"))
	require.NoError(t, err)
	const first = `{"id":"007","kind":"video","labels":{"team":"web"},"run_at":"2027-03-01T09:00:00Z",` +
		`"input":{"prompt":"1984","duration":4,"generate_audio":true,"aspect_ratio":"16:9","guidance":7.5}}`
	const second = `{"id":"café","input":{"prompt":"a \"red\" kite, high\nabove"}}`
	for name, text := range map[string]string{
		"BOM and CRLF":    "\ufeff" + with("\n", "\r\n"),
		"CR":              with("\n", "\r"),
		"UTF-16 and tabs": utf16,
		"European":        "sep=;\n" + with(", ", ", ", ",", ";", "7.5", "7,50", ",4,", ";4,0;"),
		"header":          with("id,kind", " ID , Kind", "generate_audio", "Generate Audio", "label.team", "Label.Team"),
		"title and gaps":  "Spring campaign,,,\n\nprompt\n" + with("Z\n", "Z\n,,,\n  \n") + "\n\n",
		"a caption":       "Client:,Acme\n" + clean,
		"spreadsheet":     with("true", "TRUE", "16:9", "16:09:00", ",4,", ", 4.00 ,", "video", "Video", "T09:00:00Z", " 10:00 +01:00"),
		"full-width":      with("7.5", "７．５", ",4,", ",４,"),
		"header again":    with("café", strings.ToUpper(strings.Split(clean, "\n")[0])+",\ncafé") + "\x1a",
		"protected id":    with("007", `="007"`),
		"pasted":          "```csv\n" + with("café", "cafe\u0301", "kite, high", "kite,\u00a0high", "7.5", "7.5E+00") + "```\n",
		"more columns":    with("run_at", "run_at,notes,", "00Z", "00Z,ask Legal,"),
		"joined files":    with("café", strings.Split(clean, "\n")[0]+"\ncafé"),
		"JSON Lines":      "\ufeff" + first + "\r\n\r\n" + second,
		"flat JSON, typed as in a table": `{"ID":"007","kind":"VIDEO","label.team":"web","run_at":"2027-03-01 09:00Z","notes":"x",` +
			`"prompt":1984,"duration":"4","generate_audio":"yes","aspect_ratio":"16:9","input.guidance":7.5}` + second,
		"JSON array": "[\n" + first + ",\n" + second + "]\n",
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, requests(t, clean), requests(t, text)) })
	}
}

func TestWhatIsAmbiguousOrWrongIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "no requests",
		"prompt\n":                 "no requests",
		"a kite\na boat\n":         `Row 1 has "a kite". If those are the columns, say what to make of them, as with --set 'prompt={a kite}'`,
		"prompt,duration\na,4.5\n": "row 2, column duration: 4.5 is not a whole number",
		"prompt,image_url\na,photos/IMG 43.jpg\n":       `row 2, column image_url: "photos/IMG 43.jpg" is not a URL`,
		`{"input":{"prompt":"a","model":null}}`:         "row 1, column model: is required",
		"```json\n{\"prompt\":\"a\"}\n```":              "Markdown fence",
		"prompt\ncaf\xe9\n":                             "line 2 is not UTF-8",
		"p\x00r\x00":                                    "line 1 is not UTF-8",
		"PK\x03\x04":                                    ".xlsx",
		"prompt,Colour\na,red\n":                        `row 1, column "Colour": is unknown: use it in a template such as --set 'prompt=A photo of {Colour}'`,
		"prompt,input.prompt\na,b\n":                    "appears twice",
		"id,prompt\na,salt, pepper\n":                   "row 2: cell 3",
		"id,prompt\na,\"open\nb,kite\n":                 "row 2: a quote is not closed",
		"prompt,duration\na,4\nTotal,4\n":               "row 3: starts with \"Total\"",
		"prompt,duration\na,4\n,4\n":                    "row 3: has nothing for Sume",
		"id,prompt,model\na,b,c\nprompt,model\n":        "row 3: looks like a header",
		"Prompt\nprompt,colour\na,b\n":                  "row 2, column \"colour\"",
		"prompt,input.a.b\na,1\n":                       "is nested",
		"prompt,input.seed\na,1234567890123450000\n":    "has rounded",
		"prompt,aspect_ratio\na,0.6729\n":               "format the column as text",
		"prompt\n#REF!\n":                               "spreadsheet error",
		"prompt,input.seed\na,12 345\n":                 "ambiguous",
		"id,prompt\nSee above,\n":                       "row 2: has nothing for Sume",
		"id,prompt\n1.23457E+11,a\n":                    "row 2, column id: a spreadsheet has rounded",
		"id,prompt\na,one\na,two\n":                     "row 3, column id: \"a\" conflicts with row 2",
		"a,m,kite\nid,model,prompt\nb,m,boat\n":         "row 1: looks like a request",
		"a,kite\nid,prompt\nz,boat\n":                   "row 1: looks like a request",
		"a,,kite\nid,model,prompt\nz,m,boat\n":          "row 1: looks like a request",
		"prompt,run_at\n\"a\nb\",\n\nc,03/04/2027\n":    `row 4, column run_at: "03/04/2027" is ambiguous`,
		"prompt,run_at\na,2027-03-04 09:00\n":           "--timezone",
		"prompt,run_at\na,2027-02-30T09:00:00Z\n":       "not a real date",
		"prompt;input.seed\na;1.234\n":                  "ambiguous",
		"prompt,input.seed\na,\"1,234\"\n":              "ambiguous",
		"prompt,duration\na,4s\n":                       "not a number",
		"prompt,mode\na,sync\n":                         "row 2, column input.mode",
		"{\"input\":{}}\n\n{\"tag\":\"a\"}\n":           `row 3, column "tag": is unknown`,
		"{\"input\":{}}\n{\"input\":{}\n{\"input\":{}}": "row 2: not valid JSON",
		`[{"input":{}},{"input":{"a":1,"a":2}}]`:        "row 2, column input.a: appears twice",
		`[{"input":{}},`:                                "not valid JSON",
		"duration\n" + strings.Repeat("x\n", 999):       "stopped after 50 errors",
	} {
		rows, err := read(text)
		require.ErrorContains(t, err, want, text)
		require.Empty(t, rows)
	}
}

func TestIDsComeFromContentAndNotFromPlace(t *testing.T) {
	rows := []string{"kite,web", "boat,web", "kite,ads", "kite,web"}
	teamOf := func() map[string]string {
		teams := map[string]string{}
		for _, r := range requests(t, "prompt,label.team\n"+strings.Join(rows, "\n")) {
			teams[r.ID] = r.Labels["team"]
		}
		return teams
	}
	before := teamOf()
	require.Len(t, before, 4)
	slices.Reverse(rows)
	require.Equal(t, before, teamOf())
	// Part of the stored format: with other ids, every file would buy again.
	require.Equal(t, "row-ec8eff7c530c1a6d121874e0-1", requests(t, "prompt\nboat")[0].ID)
	require.Equal(t, requests(t, `{"input":{"n":4,"prompt":"a"}}`)[0].ID, requests(t, `{"input":{"n":4.0,"prompt":"a ","duration":null}}`)[0].ID)
	require.Contains(t, before, "row-ec8eff7c530c1a6d121874e0-1")
}

func TestTimesWithoutAZoneTakeTheGivenOne(t *testing.T) {
	got := requests(t, "prompt,run_at\na,2027-03-01 9:30", func(o *Options) { o.Zone = time.FixedZone("", 3600) })
	require.Equal(t, time.Date(2027, 3, 1, 8, 30, 0, 0, time.UTC), got[0].RunAt)
}

func FuzzRead(f *testing.F) {
	f.Add(clean)
	f.Add("Title\nprompt;input.x;labels;image_urls\na;1,5;{\"a\":\"b\"};https://a b\n")
	f.Add(`[{"id":"a","input":{"prompt":"p"}}]` + "\n" + `{"input":{}}`)
	f.Fuzz(func(t *testing.T, text string) {
		rows, err := read(text)
		require.Equal(t, err == nil, len(rows) > 0)
		for _, row := range rows {
			again, err := Options{}.Rules.Check(row.Request)
			require.NoError(t, err)
			require.Equal(t, row.Request, again.Request)
		}
	})
}
