package console

import (
	"net/http"

	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/request"
)

const listedChanges = 50

type auditData struct {
	Entries []ledger.AuditEntry
	Pager   pager
}

func (c *console) audit(r *http.Request) (page, error) {
	in := ops.AuditInput{Paging: request.Paging{Limit: listedChanges}}
	if err := readQuery(r, &in); err != nil {
		return page{}, err
	}
	found, err := ops.Audit.Call(r.Context(), c.door(r), in)
	data := auditData{found.Entries, pagerOf(r, ops.Cursor(found.NextCursor))}
	return page{template: "audit", Title: "Audit log", Section: "audit", Live: true, Data: data}, err
}
