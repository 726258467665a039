package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/base/loopback"
	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/base/timing"
	"github.com/sumeq/sumeq/internal/base/usd"
)

// SecretsHelp describes the settings that have no flag, since a command line is public.
const SecretsHelp = `Secrets come only from the environment:

    SUME_API_KEY           Sume's API key, unless SUME_API_KEY_FILE is set
    SUME_WEBHOOK_SECRET    Sume's signing secret. With SUMEQ_PUBLIC_URL it turns on Sume's webhooks
    SUMEQ_API_TOKEN        Producers' Bearer token
    SUMEQ_ADMIN_TOKEN      Operators' token: Bearer, or the Basic password in a browser
    SUMEQ_ALERT_URL        Gets one JSON POST per incident, with a text field
    SUMEQ_CALLBACK_SECRET  Signs callbacks: whsec_ and base64. During a rotation: NEW,OLD`

// Worker is all of a worker's settings.
type Worker struct {
	Store   `embed:""`
	Replica `embed:""`
}

// Sume is the settings of every program that calls Sume.
type Sume struct {
	SumeAPIBaseURL string `name:"sume-api-base-url" env:"SUME_API_BASE_URL" default:"https://api.sume.com" help:"Sume's address. Plain http only to loopback, or with the simulator's key."`
	SumeAPIKeyFile string `name:"sume-api-key-file" env:"SUME_API_KEY_FILE" placeholder:"PATH" help:"A file that holds the key. Changing it needs no restart."`
}

// Replica is the settings that only a worker has.
type Replica struct {
	Ceilings `embed:""`

	Sume `embed:""`

	Listen         string        `env:"SUMEQ_LISTEN" default:"127.0.0.1:8080" help:"Address of the API and dashboard. Any but loopback needs both tokens."`
	MaxAttempts    int           `env:"SUMEQ_MAX_ATTEMPTS" default:"8" help:"Sends of one submit."`
	ReserveSlots   string        `env:"SUMEQ_RESERVE_SLOTS" default:"auto" help:"Running slots that long jobs leave free for high priority: a number, or auto for what recent high traffic needs."`
	MaxUSDPerDay   string        `name:"max-usd-per-day" env:"SUMEQ_MAX_USD_PER_DAY" placeholder:"USD" help:"The most that the fleet may spend in a UTC day, jobs in flight included. Default: no cap."`
	MaxUSDPerMonth string        `name:"max-usd-per-month" env:"SUMEQ_MAX_USD_PER_MONTH" placeholder:"USD" help:"The same for a UTC calendar month. Default: no cap."`
	AlertUSDPerDay string        `name:"alert-usd-per-day" env:"SUMEQ_ALERT_USD_PER_DAY" default:"100" help:"Alert when a day's spend passes this, and at each doubling. 0 turns that off."`
	PublicURL      string        `name:"public-url" env:"SUMEQ_PUBLIC_URL" placeholder:"URL" help:"The https address of the workers, for links in alerts and for Sume's webhooks."`
	SaveURL        string        `name:"save-url" env:"SUMEQ_SAVE_URL" placeholder:"URL" help:"Copy each artifact to file:///DIR or s3://BUCKET/PREFIX."`
	Retention      time.Duration `env:"SUMEQ_RETENTION" default:"30d" help:"How long ended records are kept. Archived ones stay until a person acts."`
	Drain          time.Duration `env:"SUMEQ_DRAIN" default:"7s" help:"How long calls in flight may go on after SIGTERM. The worker exits within 2 s more."`
	LogLevel       string        `env:"SUMEQ_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`

	RedisDurableWithoutAOF bool `name:"redis-durable-without-aof" env:"SUMEQ_REDIS_DURABLE_WITHOUT_AOF" help:"Accept a managed Redis that is durable with no append-only file."`
	RedisNoEviction        bool `name:"redis-noeviction" env:"SUMEQ_REDIS_NOEVICTION" help:"Accept a managed Redis that never evicts keys but does not report its policy."`

	Secrets `kong:"-"`
	Traces  Traces       `kong:"-"`
	Haste   timing.Haste `kong:"-"`
}

// RedisAssurances returns what the operator has said about Redis that it cannot show for itself.
func (r Replica) RedisAssurances() redisconn.Assurances {
	return redisconn.Assurances{DurableWithoutAOF: r.RedisDurableWithoutAOF, NoEviction: r.RedisNoEviction}
}

// Secrets are the settings in SecretsHelp.
type Secrets struct {
	SumeAPIKey, WebhookSecret, APIToken, AdminToken, AlertURL, CallbackSecret string
}

// SecretsFromEnv reads the secrets.
func SecretsFromEnv() Secrets {
	return Secrets{
		SumeAPIKey: secret("SUME_API_KEY"), APIToken: secret("SUMEQ_API_TOKEN"), AdminToken: secret("SUMEQ_ADMIN_TOKEN"),
		AlertURL: secret("SUMEQ_ALERT_URL"), CallbackSecret: secret("SUMEQ_CALLBACK_SECRET"), WebhookSecret: secret("SUME_WEBHOOK_SECRET"),
	}
}

// Check returns every bad setting at once.
func (w Worker) Check() error {
	_, rulesErr := w.Rules()
	_, baseErr := w.BaseURL()
	_, keyErr := w.Key()
	_, publicErr := w.Public()
	_, signerErr := w.Signer()
	_, limitsErr := w.Admission()
	_, _, listenErr := net.SplitHostPort(w.Listen)
	alert, alertErr := url.Parse(w.AlertURL)
	both := w.APIToken != "" && w.AdminToken != ""
	return errors.Join(
		rulesErr, baseErr, keyErr, publicErr, signerErr, limitsErr, bad("SUMEQ_SAVE_URL", checkSaveURL(w.SaveURL)), bad("SUMEQ_LISTEN", listenErr),
		require(both || listenErr != nil || loopback.Is(w.Listen), "SUMEQ_LISTEN",
			"an address other than loopback needs both SUMEQ_API_TOKEN and SUMEQ_ADMIN_TOKEN, since this API spends money"),
		require(!both || w.APIToken != w.AdminToken, "SUMEQ_ADMIN_TOKEN", "must differ from SUMEQ_API_TOKEN"),
		require(w.AlertURL == "" || (alertErr == nil && alert.Host != "" && (alert.Scheme == "http" || alert.Scheme == "https")),
			"SUMEQ_ALERT_URL", "must be an http or https URL"),
		require(w.MaxAttempts >= 1, "SUMEQ_MAX_ATTEMPTS", "must be at least 1"),
		require(w.Retention >= time.Second, "SUMEQ_RETENTION", "must be at least 1s"),
		require(slices.Contains([]string{"debug", "info", "warn", "error"}, w.LogLevel), "SUMEQ_LOG_LEVEL", "must be debug, info, warn or error"),
		require(w.Drain >= 0, "SUMEQ_DRAIN", "must not be negative"),
		require(w.MaxWritesPerMinute >= 0, "SUMEQ_MAX_WRITES_PER_MINUTE", "must not be negative"),
		require(w.MaxJobs >= 0, "SUMEQ_MAX_JOBS", "must not be negative"),
		w.Traces.check(),
	)
}

// Admission returns the operator's limits.
func (w Worker) Admission() (admission.Settings, error) {
	settings := w.Settings()
	var dayErr, monthErr, alertErr, reserveErr error
	settings.MaxCentsPerDay, dayErr = usd.ParseCap(cmp.Or(w.MaxUSDPerDay, "none"))
	settings.MaxCentsPerMonth, monthErr = usd.ParseCap(cmp.Or(w.MaxUSDPerMonth, "none"))
	settings.AlertCentsPerDay, alertErr = usd.Parse(cmp.Or(w.AlertUSDPerDay, "0"))
	if w.ReserveSlots != "" && !strings.EqualFold(w.ReserveSlots, "auto") {
		n, err := strconv.Atoi(w.ReserveSlots)
		settings.ReserveSlots = &n
		reserveErr = require(err == nil && n >= 0, "SUMEQ_RESERVE_SLOTS", "must be auto, or a whole number of at least 0")
	}
	return settings, errors.Join(bad("SUMEQ_MAX_USD_PER_DAY", dayErr), bad("SUMEQ_MAX_USD_PER_MONTH", monthErr),
		bad("SUMEQ_ALERT_USD_PER_DAY", alertErr), reserveErr)
}

func checkSaveURL(text string) error {
	u, err := url.Parse(text)
	if text == "" || (err == nil && u.User == nil && ((u.Scheme == "file" && u.Host == "" && u.Path != "") || (u.Scheme == "s3" && u.Host != ""))) {
		return nil
	}
	return errors.New("must be file:///DIR or s3://BUCKET/PREFIX, with no password: S3 takes AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
}
