package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/sumeq/sumeq/internal/testing/testkit"
)

func TestTheScrapeExampleIsValid(t *testing.T) {
	t.Parallel()
	testkit.NeedProgram(t, "promtool")
	out, err := exec.Command("promtool", "check", "config", "--syntax-only", "../deploy/prometheus.yml").CombinedOutput()
	require.NoError(t, err, string(out))
}

func TestAProgramCarriesNoLargeLibraryThatItDoesNotNeed(t *testing.T) {
	t.Parallel()
	for program, unwanted := range map[string]string{
		"sumesim":  `go-redis|asynq|aws|gocloud`,
		"sumeqctl": `aws|asynqmon|miniredis`,
		"enqueue":  `aws|asynqmon|miniredis|gocloud`,
	} {
		imports, err := exec.Command("go", "list", "-deps", "../cmd/"+program).Output()
		require.NoError(t, err)
		require.Empty(t, regexp.MustCompile(`(?m)^.*\b(`+unwanted+`)\b.*$`).FindString(string(imports)), program)
	}
}

func repoFile(t *testing.T, name string) string {
	text, err := os.ReadFile("../" + name)
	require.NoError(t, err)
	return string(text)
}

func TestComposeGivesTheWorkersAFolderThatTheyMayWrite(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct{ Volumes []string }
		Volumes  map[string]struct{}
	}
	require.NoError(t, yaml.Unmarshal([]byte(repoFile(t, "docker-compose.yml")), &compose))
	require.Len(t, compose.Services["worker"].Volumes, 1)
	volume, dir, _ := strings.Cut(compose.Services["worker"].Volumes[0], ":")
	require.Contains(t, compose.Volumes, volume)
	require.Contains(t, repoFile(t, ".env.example"), "file://"+dir)
	image := repoFile(t, "Dockerfile")
	user := regexp.MustCompile(`USER (\S+)`).FindStringSubmatch(image)[1]
	require.Contains(t, image, "chown "+user+" "+dir)
}

func TestThePodsProbesAndGraceFitAWorker(t *testing.T) {
	type probe struct {
		Get struct{ Path string } `yaml:"httpGet"`
	}
	type pod struct {
		GraceSeconds float64 `yaml:"terminationGracePeriodSeconds"`
		Containers   []struct {
			Env       []struct{ Name, Value string }
			Startup   probe `yaml:"startupProbe"`
			Liveness  probe `yaml:"livenessProbe"`
			Readiness probe `yaml:"readinessProbe"`
		}
	}
	var deployment struct {
		Spec struct{ Template struct{ Spec pod } }
	}
	require.NoError(t, yaml.Unmarshal([]byte(repoFile(t, "deploy/kubernetes/deployment.yaml")), &deployment))
	spec := deployment.Spec.Template.Spec
	container, env := spec.Containers[0], map[string]string{}
	for _, setting := range container.Env {
		env[setting.Name] = setting.Value
	}
	drain, err := time.ParseDuration(env["SUMEQ_DRAIN"])
	require.NoError(t, err)
	require.Greater(t, spec.GraceSeconds, drain.Seconds()+2)

	s := newRealStack(t, sume{})
	s.Spawn("SUMEQ_API_TOKEN=api", "SUMEQ_ADMIN_TOKEN=admin")
	passes := func(p probe) bool { return s.HTTP("GET", p.Get.Path, "", "Host", "pod.example:8080").Status == 200 }
	s.Until("it is ready", func() bool { return passes(container.Readiness) })
	s.Server.Kill()
	require.False(t, passes(container.Readiness))
	require.True(t, passes(container.Startup) && passes(container.Liveness), "a restart would not bring Redis back")
}
