// Package router lists the body fields of Sume's image and video routers. The simulator imports it, so it imports
// only the standard library.
package router

import "strings"

// A Type is what a field holds.
type Type int

// The types. A field that no router has is Unknown.
const (
	Unknown Type = iota
	Text
	Ratio // text such as 16:9
	Flag
	Number
	Integer
	IntegerOrAuto
	JSON // an object or a list
	TextOrObject
	URL
	URLOrObject // the object has a type and a url
	URLs
	MediaObjects // a list of objects with URLs inside
)

// IsMedia reports whether a field of this type names pictures, videos or sounds.
func (t Type) IsMedia() bool { return t == URL || t == URLOrObject || t == URLs || t == MediaObjects }

// A Field is a member of a request's body.
type Field struct {
	Type Type
	// Only is the kind whose router alone takes the field. It is empty if both do.
	Only string
}

var fields = func() map[string]Field {
	byName := map[string]Field{}
	for field, names := range map[Field]string{
		{Text, ""}:         "model prompt resolution mode webhook_url project_id",
		{Ratio, ""}:        "aspect_ratio",
		{Number, ""}:       "wait_timeout_seconds",
		{JSON, ""}:         "model_params metadata",
		{TextOrObject, ""}: "background",

		{Text, "image"}:         "quality rendering_speed output_format format complexity",
		{Integer, "image"}:      "num_images n frame_count frame_duration_ms",
		{TextOrObject, "image"}: "image_size",
		{URL, "image"}:          "mask_url mask_image_url",
		{URLs, "image"}:         "image_urls input_urls",

		{Text, "video"}:          "task bitrate_mode draft_job_id prompt_enhancement end_user_id callback_id",
		{Flag, "video"}:          "generate_audio extend draft keep_original_sound",
		{Integer, "video"}:       "duration_seconds source_duration seed",
		{IntegerOrAuto, "video"}: "duration",
		{JSON, "video"}:          "captions dubbing upscale depth",
		{URL, "video"}:           "image_url first_frame_url end_image_url last_frame_url video_url audio_url",
		{URLOrObject, "video"}:   "image",
		{URLs, "video"}: `reference_image_urls reference_video_urls reference_audio_urls
			reference_images reference_videos reference_audio`,
		{MediaObjects, "video"}: "frame_images input_references",
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = field
		}
	}
	return byName
}()

// FieldNamed returns the field of that name, or one whose type is Unknown.
func FieldNamed(name string) Field { return fields[name] }

// Serves reports whether requests of a kind go to one of the two routers. Any other kind has fields of its own.
func Serves(kind string) bool { return kind == "image" || kind == "video" }

// BelongsTo reports whether a kind's router takes the field.
func (f Field) BelongsTo(kind string) bool {
	return f.Type != Unknown && (f.Only == "" || f.Only == kind)
}
