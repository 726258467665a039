package validate

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/redact"
)

// Sume prices an image or a video by its model and settings, and sometimes by the length of a video or
// audio file. A field that is not listed here is taken to matter, which can only cost a needless estimate.
var (
	neverPriced = strings.Fields("metadata webhook_url wait_timeout_seconds project_id end_user_id callback_id")
	// Other kinds, such as speech, may be priced by their text.
	notPricedInPictures = strings.Fields("prompt seed")
	// Of these, only the number of pictures matters.
	pictureFields = strings.Fields(`image image_url image_urls input_urls first_frame_url end_image_url last_frame_url
		mask_url mask_image_url reference_image_urls reference_images`)
)

// PriceKey is the same for two requests when all that can decide their price is. The input must be canonical.
func PriceKey(kind string, input []byte) string {
	var fields map[string]jsontext.Value
	_ = json.Unmarshal(input, &fields) // Check has read it as an object
	pictures := kind == "image" || kind == "video"
	for name, value := range fields {
		switch {
		case slices.Contains(neverPriced, name) || (pictures && slices.Contains(notPricedInPictures, name)):
			delete(fields, name)
		case pictures && slices.Contains(pictureFields, name) && value.Kind() != 'n':
			var list []jsontext.Value
			if json.Unmarshal(value, &list) != nil {
				list = []jsontext.Value{value}
			}
			fields[name] = jsontext.Value(strconv.Itoa(len(list)))
		}
	}
	text, _ := json.Marshal(fields, json.Deterministic(true)) // every value was just read as JSON
	sum := sha256.Sum256(append([]byte(kind+"\x00"), text...))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// ModelOf returns an input's model, cut short and safe to show.
func ModelOf(input []byte) string {
	var known struct {
		Model text `json:"model"`
	}
	_ = json.Unmarshal(input, &known) // Check has read it as an object
	return redact.Text(string(known.Model), 100)
}
