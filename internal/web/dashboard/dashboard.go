// Package dashboard embeds asynqmon. It shows its rows from the records, and
// hands its buttons to package ops, so that each acts on a record or is refused.
package dashboard

import (
	"bytes"
	"context"
	"embed"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hibiken/asynqmon"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/redact"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/store/queue"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/internal/web/link"
)

// Path is where the dashboard is served.
const Path = "/dashboard/"

//go:embed sumeq.js sumeq.css
var assets embed.FS

type dashboard struct {
	*ops.Service
	visitor func(*http.Request) ops.Principal
	stock   http.Handler
}

// shared hands asynqmon our client: its own URL parser drops ACL users and TLS options.
type shared struct{ redis.UniversalClient }

func (s shared) MakeRedisClient() any { return s.UniversalClient }

// New returns the dashboard. visitor says who makes a call. It must be an operator, since asynqmon shows every task.
func New(service *ops.Service, visitor func(*http.Request) ops.Principal) http.Handler {
	d := &dashboard{Service: service, visitor: visitor}
	d.stock = asynqmon.New(asynqmon.Options{
		RootPath: Path, RedisConnOpt: shared{redisconn.ForDashboard(service.DB.Redis)}, PayloadFormatter: asynqmon.PayloadFormatterFunc(d.describe),
	})
	return d
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, Path)
	switch c, isClick := parseClick(r.Method, name); {
	case strings.HasPrefix(name, askPrefix):
		d.serveQuestion(w, r, strings.TrimPrefix(name, askPrefix))
	case r.Method == http.MethodPost && pausePath.MatchString(name):
		match := pausePath.FindStringSubmatch(name)
		d.servePause(w, r, match[1], match[2] == "pause")
	case isClick:
		d.serveClick(w, r, c)
	case r.Method == http.MethodDelete && slices.Contains(append(queue.Submits(), queue.Poll, queue.Save), strings.TrimPrefix(name, "api/queues/")):
		// asynq would take a queue whose tasks all wait in groups to be empty.
		http.Error(w, "sumeq needs this queue; delete its tasks instead", http.StatusConflict)
	case name == "sumeq/banner":
		d.serveBanner(w, r)
	case name == "sumeq/find":
		d.find(w, r)
	case name == "q/metrics": // that page needs a Prometheus, and the console has the chart
		http.Redirect(w, r, link.Console, http.StatusFound)
	case name == "sumeq.js" || name == "sumeq.css":
		http.ServeFileFS(w, r, assets, name)
	case strings.HasPrefix(name, "api/") || strings.HasPrefix(name, "static/") || path.Ext(name) == ".png" || path.Ext(name) == ".ico":
		d.stock.ServeHTTP(w, r)
	default:
		d.servePage(w, r)
	}
}

// door runs operations as the visitor.
func (d *dashboard) door(r *http.Request) ops.Session {
	who := d.visitor(r)
	who.Via = "dashboard"
	return d.As(who)
}

var remoteFonts = regexp.MustCompile(`<link[^>]*fonts\.googleapis[^>]*>`)

// servePage adds our script and style to asynqmon's page, and drops its calls to another site.
func (d *dashboard) servePage(w http.ResponseWriter, r *http.Request) {
	page := httptest.NewRecorder()
	d.stock.ServeHTTP(page, r)
	ours := `<link rel="stylesheet" href="` + Path + `sumeq.css"/><script src="` + Path + `sumeq.js"></script></head>`
	body := bytes.Replace(remoteFonts.ReplaceAll(page.Body.Bytes(), nil), []byte("</head>"), []byte(ours), 1)
	w.WriteHeader(page.Code)
	_, _ = w.Write(body) // the browser has gone
}

// describe is a task's Payload column.
func (d *dashboard) describe(taskType string, payload []byte) string {
	var p queue.CallbackPayload
	if !strings.HasPrefix(taskType, "sume:") {
		return asynqmon.DefaultPayloadFormatter(taskType, payload)
	}
	if json.Unmarshal(payload, &p) != nil || p.ID == "" {
		return redact.Message(string(payload))
	}
	id := p.ID // sumeq.js makes the first line a link
	if taskType == queue.TypeCallback {
		origin, _ := validate.Origin(p.URL)
		return id + "\nto " + origin
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	e, err := d.Store.Load(ctx, p.ID)
	if err != nil {
		return id + "\n" + redact.Message(err.Error())
	}
	text := id + "\n" + e.Model + ", " + string(e.State) + "\n" + e.Prompt
	if e.TaskArchived { // asynq keeps no reason for a task that a button has archived
		text += "\n" + e.Problem()
	}
	return text
}
