package request

import (
	"encoding/json"
	"slices"
)

// An Artifact is one file that a job made. As JSON it is Sume's own object.
type Artifact struct {
	// Type is "image", "video", "audio", "model" or "file".
	Type string
	URL  string
	// Stage names a by-product, such as a video's "poster". It is empty for the files that were asked for.
	Stage string
	// Saved is its key in the workers' SUMEQ_SAVE_URL, once it has been copied there.
	Saved string
	// Raw is the whole object, with its size, checksum and any new fields.
	Raw json.RawMessage
}

type artifactFields struct {
	Type  string `json:"type"`
	URL   string `json:"url"`
	Stage string `json:"stage,omitempty"`
	Saved string `json:"saved,omitempty"`
}

// MarshalJSON returns Raw when it is set.
func (a Artifact) MarshalJSON() ([]byte, error) {
	if a.Raw != nil {
		return a.Raw, nil
	}
	return json.Marshal(artifactFields{a.Type, a.URL, a.Stage, a.Saved})
}

// UnmarshalJSON keeps any value whole, so that an odd one cannot fail a paid job.
func (a *Artifact) UnmarshalJSON(data []byte) error {
	var fields artifactFields
	_ = json.Unmarshal(data, &fields)
	*a = Artifact{Type: fields.Type, URL: fields.URL, Stage: fields.Stage, Saved: fields.Saved, Raw: slices.Clone(data)}
	return nil
}

// SavedAs returns the artifact with Saved set, in Raw too.
func (a Artifact) SavedAs(key string) Artifact {
	var object map[string]json.RawMessage
	a.Saved = key
	if json.Unmarshal(a.Raw, &object) == nil && object != nil {
		object["saved"], _ = json.Marshal(key) // text always encodes
		a.Raw, _ = json.Marshal(object)
	}
	return a
}

// MainArtifacts returns the files that were asked for, without by-products. Sume
// does not always label a poster, so an image beside a video counts as one too,
// unless the request was for an image.
func (r Record) MainArtifacts() []Artifact {
	hasVideo := slices.ContainsFunc(r.Artifacts, func(a Artifact) bool { return a.Type == "video" && a.Stage == "" })
	return slices.DeleteFunc(slices.Clone(r.Artifacts), func(a Artifact) bool {
		poster := hasVideo && a.Type == "image" && r.Kind != "image"
		return a.URL == "" || a.Stage != "" || poster
	})
}
