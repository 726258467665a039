package sheet

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// A worksheet is what a sheet holds besides the text that its cells show. It is read from the sheet's XML, since
// excelize tells these things only cell by cell: from a copy of the whole sheet in memory, and
// with a search of all links for each.
type worksheet struct {
	book *excelize.File
	name string
	// asksToCalculate means that the program which wrote the workbook does not vouch for its formulas' values.
	asksToCalculate bool
	// date1904 means that its dates count from 1904.
	date1904 bool

	stored map[position]storedCell
	links  map[position]string
	// merges is sorted by first row.
	merges []mergedRange
}

// A position is a cell's column and row, both counted from 1.
type position struct{ column, row int }

func positionOf(name string) (p position) {
	p.column, p.row, _ = excelize.CellNameToCoordinates(name) // a bad name gives a position that no cell has
	return p
}

// A mergedRange is cells that are shown as one, which has the value of the first.
type mergedRange struct{ first, last position }

// A storedCell is a cell as the file has it.
type storedCell struct {
	Name    string  `xml:"r,attr"`
	Type    string  `xml:"t,attr"`
	Style   int     `xml:"s,attr"`
	Value   string  `xml:"v"`
	Formula *string `xml:"f"`
}

func (c storedCell) isNumber() bool { return (c.Type == "" || c.Type == "n") && c.Value != "" }

// A cellKeeper is given each row in turn, and keeps the cells that may show something else than they hold.
type cellKeeper struct {
	kept    map[position]storedCell
	lastRow int
}

func (k *cellKeeper) UnmarshalXML(dec *xml.Decoder, start xml.StartElement) error {
	var row struct {
		Number int          `xml:"r,attr"`
		Cells  []storedCell `xml:"c"`
	}
	err := dec.DecodeElement(&row, &start)
	k.lastRow = cmp.Or(row.Number, k.lastRow+1) // rows and cells need not say where they are
	at := position{row: k.lastRow}
	for _, c := range row.Cells {
		at.column++
		if c.Name != "" {
			at.column = positionOf(c.Name).column
		}
		if c.Formula != nil || c.Type == "d" || (c.isNumber() && c.Style != 0) {
			k.kept[at] = c
		}
	}
	return err
}

// A mention is an element that names cells, a sheet, or one of its part's relationships.
type mention struct {
	Cells        string `xml:"ref,attr"`
	Sheet        string `xml:"name,attr"`
	Relationship string `xml:"id,attr"`
}

func openWorksheet(book *excelize.File, name string) (*worksheet, error) {
	s := &worksheet{book: book, name: name, stored: map[position]storedCell{}, links: map[position]string{}}
	part, err := s.readBook()
	if err != nil {
		return nil, err
	}
	content := struct {
		Rows   cellKeeper `xml:"sheetData>row"`
		Merges []mention  `xml:"mergeCells>mergeCell"`
		Links  []mention  `xml:"hyperlinks>hyperlink"`
	}{Rows: cellKeeper{kept: s.stored}}
	if err := s.decode(part, &content); err != nil {
		return nil, err
	}
	for _, merge := range content.Merges {
		first, last, _ := strings.Cut(merge.Cells, ":")
		s.merges = append(s.merges, mergedRange{positionOf(first), positionOf(last)})
	}
	slices.SortFunc(s.merges, func(a, b mergedRange) int { return a.first.row - b.first.row })
	targets := s.targetsOf(part)
	for _, link := range content.Links {
		first, _, _ := strings.Cut(link.Cells, ":")
		s.links[positionOf(first)] = targets[link.Relationship]
	}
	return s, nil
}

// readBook reads the workbook's settings, and returns the name of the sheet's part.
func (s *worksheet) readBook() (part string, _ error) {
	const bookPart = "xl/workbook.xml"
	var content struct {
		Sheets   []mention `xml:"sheets>sheet"`
		Settings struct {
			Date1904 bool `xml:"date1904,attr"`
		} `xml:"workbookPr"`
		Calculation struct {
			OnLoad bool `xml:"fullCalcOnLoad,attr"`
		} `xml:"calcPr"`
	}
	err := s.decode(bookPart, &content)
	s.date1904, s.asksToCalculate = content.Settings.Date1904, content.Calculation.OnLoad
	for _, sheet := range content.Sheets {
		if sheet.Sheet == s.name {
			part = strings.ReplaceAll(s.targetsOf(bookPart)[sheet.Relationship], `\`, "/")
		}
	}
	if !path.IsAbs(part) {
		part = path.Join(path.Dir(bookPart), part)
	}
	return strings.TrimPrefix(part, "/"), err
}

// targetsOf returns where each of a part's relationships leads: to another part, or to a URL.
func (s *worksheet) targetsOf(part string) map[string]string {
	var content struct {
		Relationships []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		} `xml:"Relationship"`
	}
	_ = s.decode(path.Join(path.Dir(part), "_rels", path.Base(part)+".rels"), &content) // it need not have any
	targets := map[string]string{}
	for _, r := range content.Relationships {
		targets[r.ID] = r.Target
	}
	return targets
}

func (s *worksheet) decode(part string, into any) error {
	found, _ := s.book.Pkg.Load(part)
	content, _ := found.([]byte)
	dec := xml.NewDecoder(bytes.NewReader(content))
	dec.CharsetReader = s.book.CharsetReader
	if err := dec.Decode(into); err != nil {
		return fmt.Errorf("the workbook's %s cannot be read: open it in a spreadsheet, and save it: %w", part, err)
	}
	return nil
}
