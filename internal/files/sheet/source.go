package sheet

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A source is where a row has the value that a template or --require names: in a column, or inside that column's JSON.
type source struct {
	place int
	// path has the names and list indexes that lead there, as images, 0 and src do for {product.images.0.src}.
	path []string
}

var errNoColumn = errors.New("is not in the file")

// sourceOf finds a name among the headers. Failing that, its part before a dot is the column.
func sourceOf(name string, headers []string) (source, error) {
	parts := strings.Split(name, ".")
	for n := len(parts); n > 0; n-- {
		if place, err := placeOf(strings.Join(parts[:n], "."), headers); !errors.Is(err, errNoColumn) {
			return source{place, parts[n:]}, err
		}
	}
	return source{}, errNoColumn
}

// placeOf finds a column by its exact name, or else in any case.
func placeOf(column string, headers []string) (int, error) {
	exact, anyCase := func(h string) bool { return h == column }, func(h string) bool { return strings.EqualFold(h, column) }
	for _, same := range []func(string) bool{exact, anyCase} {
		switch i := slices.IndexFunc(headers, same); {
		case i < 0 || column == "":
		case slices.ContainsFunc(headers[i+1:], same):
			return 0, errors.New("appears twice")
		default:
			return i, nil
		}
	}
	return 0, errNoColumn
}

// reaches reports whether a name is a header, or leads into its column.
func reaches(name, header string) bool {
	if len(name) > len(header) && name[len(header)] == '.' {
		name = name[:len(header)]
	}
	return header != "" && strings.EqualFold(name, header)
}

// in returns the source's cell in a row. It is empty if the row has nothing there.
func (s source) in(cells []cell) cell {
	if s.place >= len(cells) {
		return cell{}
	}
	c := cells[s.place]
	for _, step := range s.path {
		var (
			object fields
			list   []jsontext.Value
		)
		switch i, err := strconv.Atoi(step); {
		case json.Unmarshal([]byte(c.text), &object) == nil:
			c = jsonCell(object[step])
		case err == nil && json.Unmarshal([]byte(c.text), &list) == nil && i >= 0 && i < len(list):
			c = jsonCell(list[i])
		default:
			return cell{}
		}
	}
	return c
}
