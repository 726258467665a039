package validate

import (
	"hash/crc32"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A take is another try of a request, under an id of its own. Its id and its input follow from the request and
// the take's number alone, so asking for it again buys nothing, even after a loss of Redis. Neither may change.

// MaxTake is the highest number of a take.
const MaxTake = 100

// CheckTake refuses a number, in the named field, that no take can have.
func CheckTake(field string, n int) error {
	if n < 1 || n > MaxTake {
		return invalid(field, "must be a number from 1 to %d", MaxTake)
	}
	return nil
}

// TakeID is the id of a request's nth take. The first is the request itself.
func TakeID(id string, n int) string {
	if n == 1 {
		return id
	}
	return id + "@" + strconv.Itoa(n)
}

// TakeInput is the input of a request's nth take: the request's own, with another seed if it has a fixed one.
func TakeInput(input []byte, n int) []byte {
	var fields map[string]jsontext.Value
	if n <= 1 || json.Unmarshal(input, &fields) != nil {
		return input
	}
	if params := fields["model_params"]; params.Kind() == '{' {
		fields["model_params"] = TakeInput(params, n)
	}
	// The next number would not do: another row may have that seed and the same prompt.
	seed := strconv.Itoa(int(crc32.ChecksumIEEE(fields["seed"])>>2) + n)
	switch fields["seed"].Kind() {
	case '0':
		fields["seed"] = jsontext.Value(seed)
	case '"':
		fields["seed"] = jsontext.Value(strconv.Quote(seed))
	default:
	}
	changed, _ := json.Marshal(fields, json.Deterministic(true)) // every value was just read as JSON
	return changed
}
