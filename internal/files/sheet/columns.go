package sheet

import (
	"regexp"
	"slices"
	"strings"
)

var requestColumns = []string{"id", "kind", "input", "priority", "caller", "batch", "labels", "run_at", "expires_at", "callback_url"}

// A fieldType says how a cell becomes one of Sume's fields, and what Sume accepts there.
type fieldType struct {
	convert converter
	// isJSON means that a template for it may be written as JSON.
	isJSON bool
	// whole means that a number must be an integer, and media that text must be a URL.
	whole, media bool
}

// inputColumns are the fields of Sume's image and video routers, with their types.
var inputColumns = func() map[string]fieldType {
	columns := map[string]fieldType{}
	for names, typ := range map[string]fieldType{
		`model prompt mode project_id webhook_url task quality resolution rendering_speed output_format format complexity
			bitrate_mode draft_job_id prompt_enhancement end_user_id callback_id`: {convert: asString},
		`aspect_ratio`:          {convert: asRatio},
		`image_size background`: {convert: asObjectOrString, isJSON: true},
		`generate_audio extend draft keep_original_sound`:                                           {convert: asBool},
		`duration duration_seconds num_images n frame_count frame_duration_ms source_duration seed`: {convert: asNumber, whole: true},
		`wait_timeout_seconds`: {convert: asNumber},
		`image image_url first_frame_url end_image_url last_frame_url video_url audio_url mask_url mask_image_url`: {convert: asString, media: true},
		`image_urls input_urls reference_image_urls reference_video_urls reference_audio_urls
			reference_images reference_videos reference_audio`: {convert: asURLs, isJSON: true, media: true},
		`metadata model_params captions dubbing upscale depth frame_images input_references`: {convert: asJSON, isJSON: true},
	} {
		for name := range strings.FieldsSeq(names) {
			columns[name] = typ
		}
	}
	return columns
}()

var (
	spacedDot = regexp.MustCompile(`\s*\.\s*`)
	camelCase = regexp.MustCompile(`^[a-z].*[A-Z]`)
)

// columnName turns a header into a field of the request, input.NAME or label.NAME. It reports false for any other.
func columnName(header string) (string, bool) {
	written := strings.Join(strings.Fields(spacedDot.ReplaceAllString(header, ".")), "_")
	name := strings.ToLower(written)
	plain := strings.ReplaceAll(name, "-", "_")
	prefix, rest, _ := strings.Cut(name, ".")
	switch {
	case slices.Contains(requestColumns, plain):
		return plain, true
	case inputColumns[plain].convert != nil:
		return "input." + plain, true
	}
	// Capitals from a heading style are dropped, but those of camelCase are meant.
	if _, field, _ := strings.Cut(written, "."); camelCase.MatchString(field) {
		name = prefix + "." + field
	}
	return name, rest != "" && (prefix == "input" || prefix == "label")
}

func knownColumns(cells []string) (n int) {
	for _, cell := range cells {
		if len(cell) > 100 || strings.ContainsAny(cell, ",;\t|") { // not a name, or split by the wrong separator
			continue
		}
		if _, known := columnName(cell); known {
			n++
		}
	}
	return n
}
