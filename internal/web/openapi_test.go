package web

import (
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/ops"
)

// The end-to-end tests check real calls and replies against the document too.
func TestTheDocumentIsValidAndSaysWhichRoutesArePublic(t *testing.T) {
	text, err := new(Server).openAPI()
	require.NoError(t, err)
	doc, err := openapi3.NewLoader().LoadFromData(text)
	require.NoError(t, err)
	require.NoError(t, doc.Validate(t.Context()))

	var public []string
	routes := 0
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			if routes++; op.Security == nil {
				public = append(public, method+" "+path)
			}
		}
	}
	require.ElementsMatch(t, []string{"GET /healthz", "GET /readyz", "GET /openapi.yaml", "POST /v1/sume/webhook"}, public)
	require.Equal(t, len(ops.All())+len(public)+1, routes, "the one more is /metrics")
}
