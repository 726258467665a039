package web

import (
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/spend"
	"github.com/sumeq/sumeq/internal/ops/wire"
	"github.com/sumeq/sumeq/request"
)

// The OpenAPI document is made from the operations and their Go types, so it cannot differ from what is served.
// huma derives the schemas. It does not serve the routes: they bound a body's memory before they read it, parse
// each request of a bulk call on its own, and refuse unknown parameters, none of which huma does.

func init() { huma.DefaultArrayNullable = false } // an empty list is [], never null

// enum is the schema of a string type with these values.
func enum[T ~string](values ...T) *huma.Schema {
	s := &huma.Schema{Type: huma.TypeString}
	for _, value := range values {
		s.Enum = append(s.Enum, string(value))
	}
	return s
}

// These types stand in for those whose JSON differs from their Go fields.
type (
	anyObject  struct{}
	state      string
	priority   string
	batchState string
	action     string
	artifact   struct {
		_     struct{} `additionalProperties:"true"`
		Type  string   `json:"type" doc:"image, video, audio, model or file"`
		URL   string   `json:"url"`
		Stage string   `json:"stage,omitempty" doc:"It names a by-product, such as a video's poster"`
		Saved string   `json:"saved,omitempty" doc:"Its key in SUMEQ_SAVE_URL, once it has been copied there"`
	}
)

func (anyObject) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeObject, AdditionalProperties: true}
}
func (state) Schema(huma.Registry) *huma.Schema      { return enum(request.States()...) }
func (priority) Schema(huma.Registry) *huma.Schema   { return enum(request.Priorities()...) }
func (batchState) Schema(huma.Registry) *huma.Schema { return enum(request.BatchStates()...) }
func (action) Schema(huma.Registry) *huma.Schema     { return enum(ops.Actions()...) }

func newSchemas() huma.Registry {
	schemas := huma.NewMapRegistry("#/components/schemas/", func(t reflect.Type, hint string) string {
		if t == reflect.TypeFor[spend.Report]() {
			return "Spend"
		}
		return huma.DefaultSchemaNamer(t, hint)
	})
	for _, pair := range [][2]any{
		{request.Request{}.Input, anyObject{}}, {jsontext.Value{}, anyObject{}}, {request.Artifact{}, artifact{}}, {ops.Enqueued{}, request.Record{}},
		{ops.Erased{}, request.Record{}},
		{request.Queued, state("")}, {request.High, priority("")}, {request.BatchDone, batchState("")}, {ops.Canceling, action("")},
	} {
		schemas.RegisterTypeAlias(reflect.TypeOf(pair[0]), reflect.TypeOf(pair[1]))
	}
	return schemas
}

func (s *Server) openAPI() ([]byte, error) {
	schemas := newSchemas()
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "sumeq", Version: "1", Description: "Enqueue Sume jobs and read their results."},
		Components: &huma.Components{Schemas: schemas, SecuritySchemes: map[string]*huma.SecurityScheme{
			"token": {Type: "http", Scheme: "bearer", Description: "A caller's token, SUMEQ_API_TOKEN or SUMEQ_ADMIN_TOKEN"},
		}},
	}
	for _, op := range ops.All() {
		doc.AddOperation(describe(schemas, op, true))
	}
	for _, rt := range s.otherRoutes() {
		doc.AddOperation(describe(schemas, &rt.Operation, rt.Needs != ops.AnyToken))
	}
	named := schemas.Map()
	named["Replacement"].Required = []string{"input"}
	named["Failure"].Nullable, named["Cap"].Nullable = true, true // OpenAPI 3.0 cannot say so where they are used
	return doc.DowngradeYAML()
}

func describe(schemas huma.Registry, op *ops.Operation, needsToken bool) *huma.Operation {
	content := func(contentType string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{contentType: {Schema: schemas.Schema(t, true, "")}}
	}
	problem := content("application/problem+json", reflect.TypeFor[ops.Problem]())
	later := &huma.Response{
		Description: "The worker is busy, Redis is away or full, or the caller has used its share. Repeat the call later", Content: problem,
		Headers: map[string]*huma.Header{"Retry-After": {Description: "Seconds to wait", Required: true, Schema: &huma.Schema{Type: huma.TypeInteger}}},
	}
	described := &huma.Operation{OperationID: op.Name, Summary: op.Summary, Description: op.Detail, Responses: map[string]*huma.Response{
		"200": {Description: "Done"}, "429": later, "503": later,
		"default": {Content: problem, Description: "400 names the field, 401 and 403 lack a token or a right, 404 is unknown, expired " +
			"or another caller's, 408 is a body that stalls, 409 is an id that is taken or in no state for the call, and 413 is too large"},
	}}
	described.Method, described.Path, _ = strings.Cut(op.Route, " ")
	if needsToken {
		described.Security = []map[string][]string{{"token": {}}}
		described.Description = strings.TrimSpace(op.Detail + " Roles: " + strings.Join(op.Needs.Roles(), ", ") + ".")
	}
	if op.Once {
		described.Description += " If its answer is lost, look before you repeat it."
	}
	switch answers := described.Responses; op.Out {
	case nil:
	case reflect.TypeFor[ops.Nothing]():
		answers["204"] = answers["200"]
		delete(answers, "200")
	case reflect.TypeFor[ops.Enqueued]():
		answers["200"] = &huma.Response{Description: "Seen before", Content: content("application/json", op.Out)}
		answers["201"] = &huma.Response{Description: "Stored", Content: answers["200"].Content}
	case reflect.TypeFor[ops.Erased]():
		answers["200"].Content = content("application/json", op.Out)
		answers["202"] = &huma.Response{Description: "Its job runs, or its copies remain", Content: answers["200"].Content}
	case reflect.TypeFor[spend.Report]():
		answers["200"].Content = content("application/json", op.Out)
		maps.Copy(answers["200"].Content, content("text/csv", reflect.TypeFor[string]()))
	default:
		answers["200"].Content = content("application/json", op.Out)
	}
	if op.In == nil {
		return described
	}
	for _, p := range wire.Params(op.In) {
		described.Parameters = append(described.Parameters, describeParam(schemas, p))
	}
	if body := wire.BodyOf(op.In); body == reflect.TypeFor[wire.Stream]() {
		file := &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}
		described.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{"application/octet-stream": file}}
	} else if body != nil {
		described.RequestBody = &huma.RequestBody{Required: true, Content: content("application/json", body)}
	}
	return described
}

func describeParam(schemas huma.Registry, p wire.Param) *huma.Param {
	param := &huma.Param{In: p.In, Name: p.Name, Required: p.In == "path", Description: p.Tag.Get("doc")}
	switch p.Type {
	case reflect.TypeFor[time.Time]():
		p.Type, param.Description = reflect.TypeFor[string](), "A time in UTC, as 2027-03, 2027-03-01 or 2027-03-01T09:00:00Z; or a span before now, as 2h"
	case reflect.TypeFor[time.Duration]():
		p.Type = reflect.TypeFor[string]()
	case reflect.TypeFor[map[string]string]():
		p.Type, param.Description = reflect.TypeFor[[]string](), "NAME=VALUE. Repeat it for more"
	}
	if p.Tag.Get("split") != "" {
		param.Explode = new(false)
	}
	param.Schema = huma.SchemaFromField(schemas, p.StructField, "")
	param.Schema.Description = ""
	return param
}
