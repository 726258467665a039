package web

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/request"
)

// The end-to-end tests check real replies against the document too.
func TestTheDocumentHasExactlyTheRoutesAndFields(t *testing.T) {
	doc, err := openapi3.NewLoader().LoadFromData(openAPI)
	require.NoError(t, err)
	require.NoError(t, doc.Validate(t.Context()))

	documented, served := map[string]bool{}, map[string]bool{}
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			documented[method+" "+path] = op.Security == nil
		}
	}
	for _, rt := range new(Server).routes() {
		served[rt.pattern] = rt.need != public
	}
	require.Equal(t, served, documented, "routes, and whether they need a token")

	for name, typ := range map[string]reflect.Type{
		"Request": reflect.TypeFor[request.Request](), "Record": reflect.TypeFor[request.Record](),
		"Batch": reflect.TypeFor[request.Batch](), "Problem": reflect.TypeFor[problem](),
	} {
		var fields []string
		for field := range typ.Fields() {
			fields = append(fields, strings.Split(field.Tag.Get("json"), ",")[0])
		}
		require.ElementsMatch(t, fields, slices.Collect(maps.Keys(doc.Components.Schemas[name].Value.Properties)), name)
	}
}
