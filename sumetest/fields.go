package sumetest

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/sumeclient/router"
)

// unknownFields complains of each field that the kind's router does not take. Other kinds take any.
func unknownFields(kind, body string) (complaints []complaint) {
	var fields map[string]jsontext.Value
	_ = json.Unmarshal([]byte(body), &fields) // submit has refused a bad body
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if router.Serves(kind) && !router.FieldNamed(name).BelongsTo(kind) {
			complaints = append(complaints, complaint{Path: name, Message: "Unknown field."})
		}
	}
	return complaints
}
