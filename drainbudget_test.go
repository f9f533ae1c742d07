package drainbudget_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"math"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/drainbudget"
)

// The wording of the errors. The examples and the README show some of it too.
const (
	unit        = "has no unit at the end"
	space       = "has white space around it"
	innerSpace  = "has white space inside it"
	quotes      = "has quotation marks as part of the value"
	comment     = "has a comment in it"
	placeholder = "looks like a placeholder or a template's faulty output"
	joined      = "has an = in it, as when two settings run together"
	character   = "has an invisible or non-ASCII character"
	outOfRange  = "is out of range (about 292 years at most)"
	syntax      = "is not a duration (units: ns, us, ms, s, m, h)"
	tooLong     = "value is over the limit of 256 bytes"

	form    = "; write it like 10s or 1500ms"
	special = "; 0 selects the default, -1s means no wait, and there is no unlimited setting"
)

var accepted = []struct {
	why, in string
	want    time.Duration
}{
	{"empty is unset", "", 0},
	{"zero needs no unit", "0", 0},
	{"zero with a unit", "0s", 0},
	{"under a nanosecond is zero", "0.1ns", 0},
	{"seconds", "10s", 10 * time.Second},
	{"a plus sign", "+30s", 30 * time.Second},
	{"several units", "1m30s", 90 * time.Second},
	{"milliseconds", "1500ms", 1500 * time.Millisecond},
	{"a fraction", "1.5s", 1500 * time.Millisecond},
	{"a fraction alone", ".5s", 500 * time.Millisecond},
	{"microseconds in ASCII", "10us", 10 * time.Microsecond},
	{"microseconds with the micro sign", "10\u00b5s", 10 * time.Microsecond},
	{"microseconds with Greek mu", "10\u03bcs", 10 * time.Microsecond},
	{"a negative value is kept", "-1s", -time.Second},
	{"the negative value nearest zero", "-1ns", -1},
	{"the most whole hours", "2562047h", 2562047 * time.Hour},
	{"the largest value", "9223372036854775807ns", math.MaxInt64},
	{"the smallest value", "-9223372036854775808ns", math.MinInt64},
	{"exactly 256 bytes", strings.Repeat("0", 254) + "1s", time.Second},
}

// Each row's advice is what follows the form: the special values, or nothing.
var refused = []struct {
	why, cause, advice string
	in                 []string
}{
	{"a bare number has no one meaning", unit, "", []string{
		"5", "30", "30000", "30000000000", "+30", "1.5", ".5", "5.",
	}},
	{"the last number needs a unit too", unit, "", []string{"1m30", "1h30m15", "1s0.5"}},
	{"the unit is reported before the size", unit, "", []string{"12345678901234567890123", "9999999h30"}},
	{"a negative number needs a unit", unit, special, []string{"-1", "-.5", "-1m30"}},
	{"only a lone 0 may go without a unit", unit, special, []string{"0.0", "00"}},

	{"line endings and padding are not trimmed", space, "", []string{"30s\r", "30s\n", " 30s", "30s\u00a0", " "}},
	{"white space is the outermost fault", space, "", []string{"30\r", "\"30s\"\r"}},
	{"a padded zero is still a zero", space, special, []string{"0\r"}},
	{"only the spaces are wrong", innerSpace, "", []string{"30 s", "1m 30s", "30\u00a0s"}},

	{"an env file kept its comment", comment, "", []string{
		"45s  # slowest upload", "30s#drain", `30s # "slow"`, "30s # was ${DRAIN}",
	}},
	{"a comment can follow a minus or a zero", comment, special, []string{"-1s # no pause", "0 # off"}},
	{"an env file kept its quotes", quotes, "", []string{`"30s"`, "'30s'", "`30s`", `"30s`, "30s'", `""`, `"$DRAIN"`}},
	{"a variable was not expanded", placeholder, "", []string{
		"$DRAIN", "${DRAIN:-30}s", "$(DRAIN)s", "1m${REST}", "%DRAIN%",
	}},
	{"a template was not run or had no value", placeholder, "", []string{
		"{{ .Values.drain }}", "<no value>", "%!d(MISSING)s",
	}},
	{"nothing follows the =, so nothing is cut", joined, "", []string{"45sDEBUG="}},

	{"a look-alike", character, "", []string{"\u22121s", "30\u0441", "“30s”"}},
	{"an invisible character", character, "", []string{"\ufeff30s", "10\u00b5s\u200b", "30s\x1f", "30s\x7f"}},
	{"not UTF-8", character, "", []string{"\xff", strings.Repeat("\xff", 256)}},

	{"too large", outOfRange, "", []string{
		"99999999999999999999s", "2562048h", "2562047h48m", "9223372036854775808ns",
	}},
	{"too small", outOfRange, special, []string{"-2562048h", "-9223372036854775809ns"}},

	{"an unknown unit", syntax, "", []string{
		"30S", "30sec", "30 seconds", "1M", "1d", "30n", "10\u00b5sec", "10\u03bcsec",
	}},
	{"another notation", syntax, "", []string{"PT30S", "00:00:30", "1,5s", "1e+06s", "~30s", "50%", "1.2.3", "1m-30s"}},
	{"not every # starts a comment", syntax, "", []string{"vault:apps/web#drain", "&#34;45s&#34;"}},
	{"a zero with an unknown unit", syntax, special, []string{"0sec", "00:00:00"}},
	{"no word turns a phase off or lifts its limit", syntax, special, []string{
		"none", "off", "False", "unlimited", "infinity",
	}},
}

// message is Parse's error for a refused value.
func message(in, cause string) string {
	return strconv.QuoteToASCII(in) + " " + cause + form
}

// env is a getenv that holds the two variables and nothing else.
func env(preStop, shutdown string) func(string) string {
	vars := map[string]string{"PRE_STOP_DELAY": preStop, "SHUTDOWN_TIMEOUT": shutdown}
	return func(name string) string { return vars[name] }
}

func TestConstants(t *testing.T) {
	name, def := drainbudget.EnvPreStopDelay, drainbudget.DefaultPreStopDelay
	if name != "PRE_STOP_DELAY" || def != 5*time.Second {
		t.Errorf("the pause is %q with default %v; want PRE_STOP_DELAY, 5s", name, def)
	}
	name, def = drainbudget.EnvShutdownTimeout, drainbudget.DefaultShutdownTimeout
	if name != "SHUTDOWN_TIMEOUT" || def != 30*time.Second {
		t.Errorf("the shutdown is %q with default %v; want SHUTDOWN_TIMEOUT, 30s", name, def)
	}
}

func TestDurationGrammarAccepts(t *testing.T) {
	for _, tt := range accepted {
		t.Run(tt.why, func(t *testing.T) {
			if got, err := drainbudget.Parse(tt.in); got != tt.want || err != nil {
				t.Errorf("Parse(%+q) = %v, %v; want %v", tt.in, got, err, tt.want)
			}
		})
	}
}

func TestDurationGrammarRefuses(t *testing.T) {
	for _, tt := range refused {
		t.Run(tt.why, func(t *testing.T) {
			for _, in := range tt.in {
				wantRefusal(t, in, message(in, tt.cause)+tt.advice)
			}
		})
	}
	t.Run("over 256 bytes", func(t *testing.T) {
		wantRefusal(t, strings.Repeat("0", 255)+"1s", tooLong+form) // otherwise well formed
		wantRefusal(t, strings.Repeat("\u00b5", 129), tooLong+form) // bytes count, not runes
	})
}

func wantRefusal(t *testing.T, in, want string) {
	t.Helper()
	if got, err := drainbudget.Parse(in); got != 0 || !errorSays(err, want) {
		t.Errorf("Parse(%+q)\n got %v, %v\nwant 0s, %s", in, got, err, want)
	}
}

func TestErrorHidesWhatFollowsEquals(t *testing.T) {
	for shown, cause := range map[string]string{
		"45sDB_PASSWORD=":   joined,
		"45s API_TOKEN=":    joined,
		"45s,API_TOKEN=":    joined,
		"45s\rAPI_TOKEN=":   joined,
		"SHUTDOWN_TIMEOUT=": joined,
		"45s # was LIMIT=":  comment,
		"%!d(float64=":      placeholder,
	} {
		for _, secret := range []string{"made-up-pw", "made#up$1\"\r", "bWFkZQ==", strings.Repeat("x", 300)} {
			wantRefusal(t, shown+secret, strconv.QuoteToASCII(shown)+"... "+cause+form)
		}
	}
}

func TestRefusalDoesNotCopyALongValue(t *testing.T) {
	const runs, limit = 100, 4 << 10
	long := strings.Repeat("x", 1<<20)
	for shape, in := range map[string]string{"long": long, "long=pw": long + "=pw", "45sPW=long": "45sPW=" + long} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range runs {
			if _, err := drainbudget.Parse(in); err == nil {
				t.Fatalf("%s: accepted", shape)
			}
		}
		runtime.ReadMemStats(&after)
		if got := (after.TotalAlloc - before.TotalAlloc) / runs; got > limit {
			t.Errorf("%s: a refusal allocates %d bytes; want at most %d", shape, got, limit)
		}
	}
}

func TestEffective(t *testing.T) {
	for _, tt := range []struct{ d, def, want time.Duration }{
		{0, time.Minute, time.Minute},
		{0, 0, 0},
		{1, time.Minute, 1},
		{math.MaxInt64, time.Minute, math.MaxInt64},
		{-1, time.Minute, 0},
		{math.MinInt64, time.Minute, 0},
	} {
		if got := drainbudget.Effective(tt.d, tt.def); got != tt.want {
			t.Errorf("Effective(%v, %v) = %v; want %v", tt.d, tt.def, got, tt.want)
		}
	}
}

// A budgetCase gives the two variables and the three figures that follow from them.
type budgetCase struct {
	rule, preStop, shutdown   string
	wantPreStop, wantShutdown time.Duration
	wantGrace                 int64
}

const sec, ms = time.Second, time.Millisecond

func TestZeroIsDefault(t *testing.T) {
	testBudgets(t, []budgetCase{
		{"unset", "", "", 5 * sec, 30 * sec, 40},
		{"set to 0", "0", "0", 5 * sec, 30 * sec, 40},
		{"a sign does not matter", "+0", "-0", 5 * sec, 30 * sec, 40},
		{"a minus does not make zero negative", "-0s", "-0.1ns", 5 * sec, 30 * sec, 40},
	})
}

func TestNegativeIsNone(t *testing.T) {
	testBudgets(t, []budgetCase{
		{"no pause", "-1s", "", 0, 30 * sec, 35},
		{"no time to shut down", "", "-1s", 5 * sec, 0, 10},
		{"only the exit margin is left", "-1s", "-1s", 0, 0, 5},
	})
}

func TestGracePeriod(t *testing.T) {
	testBudgets(t, []budgetCase{
		{"both phases plus 5", "10s", "1m", 10 * sec, 60 * sec, 75},
		{"each phase rounds up on its own", "500ms", "1500ms", 500 * ms, 1500 * ms, 8},
		{"a nanosecond counts as a second", "1ns", "1ns", 1, 1, 7},
		{"rounding on either side of a second", "999999999ns", "1000000001ns", sec - 1, sec + 1, 8},
		{"one under the cap", "1s", "2147483640s", sec, 2147483640 * sec, 2147483646},
		{"at the cap", "2s", "2147483640s", 2 * sec, 2147483640 * sec, 2147483647},
		{"one over the cap", "3s", "2147483640s", 3 * sec, 2147483640 * sec, 2147483647},
		{"the sum does not overflow", "2562047h", "2562047h", 2562047 * time.Hour, 2562047 * time.Hour, 2147483647},
		{"rounding does not overflow", "9223372036854775807ns", "-1s", math.MaxInt64, 0, 2147483647},
	})
}

func testBudgets(t *testing.T, cases []budgetCase) {
	for _, tt := range cases {
		t.Run(tt.rule, func(t *testing.T) {
			b, err := drainbudget.FromEnv(env(tt.preStop, tt.shutdown))
			check(t, err)
			if got := b.PreStop(); got != tt.wantPreStop {
				t.Errorf("PreStop() = %v; want %v", got, tt.wantPreStop)
			}
			if got := b.Shutdown(); got != tt.wantShutdown {
				t.Errorf("Shutdown() = %v; want %v", got, tt.wantShutdown)
			}
			if got := b.GracePeriodSeconds(); got != tt.wantGrace {
				t.Errorf("GracePeriodSeconds() = %d; want %d", got, tt.wantGrace)
			}
		})
	}
}

func TestFromEnvErrors(t *testing.T) {
	badPreStop := "PRE_STOP_DELAY: " + message("5", unit)
	badShutdown := "SHUTDOWN_TIMEOUT: " + message("1m\n", space)
	for _, tt := range []struct{ preStop, shutdown, want string }{
		{"5", "1m", badPreStop},
		{"5s", "1m\n", badShutdown},
		{"5", "1m\n", badPreStop + "\n" + badShutdown},
		{"5s", strings.Repeat("x", 257), "SHUTDOWN_TIMEOUT: " + tooLong + form},
	} {
		b, err := drainbudget.FromEnv(env(tt.preStop, tt.shutdown))
		if b != (drainbudget.Budget{}) || !errorSays(err, tt.want) {
			t.Errorf("%q, %q: got %v, %v\nwant the zero Budget, %s", tt.preStop, tt.shutdown, b, err, tt.want)
		}
	}
}

func setenv(tb testing.TB) {
	tb.Setenv("PRE_STOP_DELAY", "10s")
	tb.Setenv("SHUTDOWN_TIMEOUT", "1m30s")
}

func TestFromEnvReadsOnlyGetenv(t *testing.T) {
	setenv(t)
	if b, err := drainbudget.FromEnv(env("", "")); b != (drainbudget.Budget{}) || err != nil {
		t.Errorf("FromEnv = %v, %v; want the zero Budget", b, err)
	}
}

func TestFromEnvAllocatesNothing(t *testing.T) {
	for _, tt := range accepted {
		getenv := env(tt.in, tt.in)
		allocs := testing.AllocsPerRun(100, func() {
			if _, err := drainbudget.FromEnv(getenv); err != nil {
				t.Fatal(err)
			}
		})
		if allocs != 0 {
			t.Errorf("%+q: %v allocations; want 0", tt.in, allocs)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, tt := range accepted {
		f.Add(tt.in)
	}
	for _, tt := range refused {
		for _, in := range tt.in {
			f.Add(in)
		}
	}
	f.Add(strings.Repeat("0", 255) + "1s")
	f.Add("45sTOKEN=made#up=$1")
	f.Fuzz(func(t *testing.T, s string) {
		got, err := drainbudget.Parse(s)
		want, stdErr := time.ParseDuration(s)
		ok := s == "" || stdErr == nil && len(s) <= 256
		if !ok {
			want = 0
		}
		if got != want || (err == nil) != ok {
			t.Fatalf("Parse(%+q) = %v, %v; want %v, accepted %t", s, got, err, want, ok)
		}
		if ok {
			return
		}
		msg := err.Error()
		if strings.ContainsFunc(msg, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("message is not one line of printable ASCII: %+q", msg)
		}
		if head, secret, _ := strings.Cut(s, "="); secret != "" {
			s = head + "="
			wantRefusal(t, s+"x", msg) // any other secret gives the same message
		}
		// A message must be short enough to read in a log. Apart from the value, the longest cause and
		// its advice fit in 100 bytes. The advice on special values takes up to 80 more.
		limit := 100
		if strings.HasSuffix(msg, special) {
			limit = 180
		}
		if len(s) <= 256 { // a longer value must not be shown
			limit += len(strconv.QuoteToASCII(s))
		}
		if len(msg) > limit {
			t.Errorf("message has %d bytes; want at most %d: %s", len(msg), limit, msg)
		}
	})
}

func FuzzBudget(f *testing.F) {
	seeds := []int64{math.MinInt64, -1, 0, 1, 1e9, 1e9 + 1, (math.MaxInt32 - 6) * 1e9, math.MaxInt64}
	for _, preStop := range seeds {
		for _, shutdown := range seeds {
			f.Add(preStop, shutdown)
		}
	}
	f.Fuzz(func(t *testing.T, preStop, shutdown int64) {
		b := drainbudget.Budget{PreStopDelay: time.Duration(preStop), ShutdownTimeout: time.Duration(shutdown)}

		want := big.NewInt(5)
		want.Add(want, bigSeconds(preStop, 5)).Add(want, bigSeconds(shutdown, 30))
		if limit := big.NewInt(math.MaxInt32); want.Cmp(limit) > 0 {
			want = limit
		}
		if got := b.GracePeriodSeconds(); got != want.Int64() {
			t.Errorf("%v: GracePeriodSeconds = %d; want %d", b, got, want)
		}

		got, err := drainbudget.FromEnv(env(b.PreStopDelay.String(), b.ShutdownTimeout.String()))
		if got != b || err != nil {
			t.Errorf("%v read back as %v, %v", b, got, err)
		}
	})
}

// bigSeconds is a phase's share of the grace period, in arithmetic that cannot
// overflow.
func bigSeconds(nanos, defaultSeconds int64) *big.Int {
	switch {
	case nanos == 0:
		return big.NewInt(defaultSeconds)
	case nanos < 0:
		return new(big.Int)
	}
	n := big.NewInt(nanos)
	return n.Add(n, big.NewInt(1e9-1)).Div(n, big.NewInt(1e9))
}

func BenchmarkFromEnv(b *testing.B) {
	setenv(b)
	for range b.N {
		if _, err := drainbudget.FromEnv(os.Getenv); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkFloor is the least that any reader of the two variables must do.
func BenchmarkFloor(b *testing.B) {
	setenv(b)
	for range b.N {
		_, preStopErr := time.ParseDuration(os.Getenv("PRE_STOP_DELAY"))
		_, shutdownErr := time.ParseDuration(os.Getenv("SHUTDOWN_TIMEOUT"))
		if preStopErr != nil || shutdownErr != nil {
			b.Fatal(preStopErr, shutdownErr)
		}
	}
}

// The package's tests end here. The rest of this file tests the examples in example_test.go,
// and ends with the helpers that both parts use.

func TestRendererExample(t *testing.T) {
	const (
		pause      = `{"name": "PRE_STOP_DELAY", "value": "10s"}`
		shutdown   = `{"name": "SHUTDOWN_TIMEOUT", "value": "2m"}`
		setBoth    = "cannot read envFrom; set both PRE_STOP_DELAY and SHUTDOWN_TIMEOUT in env"
		useSIGTERM = "; remove it or use SIGTERM, which starts the drain"
		untimed    = "cannot time this preStop hook; if it only waits, remove it and add its wait to PRE_STOP_DELAY; " +
			"otherwise keep it, call gracePeriod on a copy whose Lifecycle is nil, and add the hook's time"
	)
	for _, tt := range []struct {
		manifest string
		want     int64
		wantErr  string
	}{
		{`{"env": [` + pause + `, ` + shutdown + `, {"name": "TOKEN", "valueFrom": {}}], "envFrom": [{}]}`, 135, ""},
		{`{"env": [` + pause + `], "envFrom": [{}]}`, 0, setBoth},
		{`{"envFrom": [{}]}`, 0, setBoth},
		{`{"env": [` + shutdown + `, ` + shutdown + `]}`, 0,
			"SHUTDOWN_TIMEOUT: is in env more than once; keep one entry"},
		{`{"env": [{"name": "SHUTDOWN_TIMEOUT", "value": "$(DRAIN)s"}]}`, 0,
			"SHUTDOWN_TIMEOUT: cannot follow a $(...) reference; give a literal value"},
		{`{"env": [{"name": "SHUTDOWN_TIMEOUT", "value": "90"}]}`, 0, "SHUTDOWN_TIMEOUT: " + message("90", unit)},
		{`{"lifecycle": {"postStart": {"exec": {"command": ["warm-cache"]}}}}`, 40, ""},
		{`{"lifecycle": {"preStop": {"exec": {"command": ["sleep", "20"]}}}}`, 0, untimed},
		{`{"env": [` + pause + `, ` + shutdown + `], "lifecycle": {"preStop": {"sleep": {"seconds": 0}}}}`, 135, ""},
		{`{"lifecycle": {"preStop": {"sleep": {"seconds": -1}}}}`, 0,
			"preStop.sleep.seconds is -1; use 0 to 2147483647"},
		{`{"lifecycle": {"preStop": {"sleep": {"seconds": 2147483648}}}}`, 0,
			"preStop.sleep.seconds is 2147483648; use 0 to 2147483647"},
		{`{"lifecycle": {"stopSignal": "SIGTERM"}}`, 40, ""},
		{`{"lifecycle": {"stopSignal": "SIGQUIT"}}`, 0, `lifecycle.stopSignal is "SIGQUIT"` + useSIGTERM},
		{`{"lifecycle": {"stopSignal": "SIGINT", "preStop": {"sleep": {"seconds": 20}}}}`, 0,
			`lifecycle.stopSignal is "SIGINT"` + useSIGTERM},
	} {
		var c container
		check(t, json.Unmarshal([]byte(tt.manifest), &c))
		got, err := gracePeriod(c)
		if got != tt.want || !errorSays(err, tt.wantErr) {
			t.Errorf("%s\n got %d, %v\nwant %d, %s", tt.manifest, got, err, tt.want, tt.wantErr)
		}
	}
}

// Some decoders silently skip a field unless a tag names its key in the manifest.
// In container, that key is the field's name with its first letter in lower case.
func TestContainerHasTags(t *testing.T) {
	var walk func(path string, typ reflect.Type)
	walk = func(path string, typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			walk(path, typ.Elem())
		case reflect.Struct:
			for _, f := range reflect.VisibleFields(typ) {
				key := strings.ToLower(f.Name[:1]) + f.Name[1:]
				if !f.IsExported() || f.Tag.Get("json") != key || f.Tag.Get("yaml") != key {
					t.Errorf("%s.%s has the tags `%s`; want an exported field with `json:%q yaml:%[4]q`",
						path, f.Name, f.Tag, key)
				}
				walk(path+"."+f.Name, f.Type)
			}
		}
	}
	walk("container", reflect.TypeFor[container]())
}

func TestCloseWhileDraining(t *testing.T) {
	var draining atomic.Bool
	handler := closeWhileDraining(&draining, http.NotFoundHandler())
	for _, tt := range []struct {
		draining      bool
		protoMajor    int
		upgrade, want string
	}{
		{false, 1, "", ""},
		{false, 1, "websocket", ""},
		{false, 1, "h2c", ""},
		{false, 2, "", ""},
		{true, 1, "", "close"},
		{true, 1, "websocket", ""},
		{true, 1, "WebSocket", ""},
		{true, 1, "h2c", "close"},
		{true, 2, "", ""},
	} {
		draining.Store(tt.draining)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, &http.Request{ProtoMajor: tt.protoMajor, Header: http.Header{"Upgrade": {tt.upgrade}}})
		if got := w.Result().Header.Get("Connection"); got != tt.want || w.Code != http.StatusNotFound {
			t.Errorf("%+v: got Connection %q and status %d; want the wrapped handler's 404", tt, got, w.Code)
		}
	}
}

func TestStreamSendsNothingOnceStopping(t *testing.T) {
	stopping, stop := context.WithCancel(context.Background())
	stop()
	handler := routes(stopping, new(counter), new(atomic.Bool))
	w := httptest.NewRecorder()
	mustReturn(t, func() { handler.ServeHTTP(w, httptest.NewRequest("GET", "/stream", nil)) })
	if got := w.Body.String(); got != "" {
		t.Errorf("the stream sent %q; want nothing", got)
	}
}

// A stream that sits out its 1s wait ends late, but a stall of the machine looks the same.
// So this stops 100 streams in turn, whose waits would add up to far more than hangLimit.
func TestStoppingInterruptsAStreamsWait(t *testing.T) {
	mustReturn(t, func() {
		for range 100 {
			stopping, stop := context.WithTimeout(context.Background(), 5*ms)
			handler := routes(stopping, new(counter), new(atomic.Bool))
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/stream", nil))
			stop()
		}
	})
}

func TestCounter(t *testing.T) {
	// serve returns once a counted handler has started to run f.
	serve := func(work *counter, f func()) {
		started := make(chan struct{})
		handler := work.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { close(started); f() }))
		go func() {
			defer func() { recover() }() // as net/http does
			handler.ServeHTTP(httptest.NewRecorder(), new(http.Request))
		}()
		<-started
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, tt := range []struct {
		name  string
		start func(*counter, func())
	}{
		{"jobs", (*counter).Go},
		{"handlers", serve},
		{"handlers that panic", func(work *counter, f func()) { serve(work, func() { f(); panic("a bug") }) }},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var work counter
			held, release := context.WithCancel(context.Background())
			defer release()
			tt.start(&work, func() { <-held.Done() })
			tt.start(&work, func() { <-held.Done() })
			if got := work.Wait(ended); got != 2 {
				t.Fatalf("with no time, Wait = %d; want 2", got)
			}
			time.AfterFunc(50*ms, release)
			mustReturn(t, func() {
				if got := work.Wait(context.Background()); got != 0 {
					t.Errorf("with no limit, Wait = %d; want 0", got)
				}
			})
		})
	}
}

func TestCrashedJobStaysCounted(t *testing.T) {
	var work counter
	work.Go(runtime.Goexit) // unwinds as a panic does, but spares the test's process
	ctx, cancel := context.WithTimeout(context.Background(), 50*ms)
	defer cancel()
	mustReturn(t, func() {
		if got := work.Wait(ctx); got != 1 {
			t.Errorf("Wait = %d; want 1, or the server could log \"drained\" as it crashes", got)
		}
	})
}

// listenerGap is the longest that the example waits between closing its listener and calling Shutdown.
const listenerGap = 250 * ms

func TestShutdownAndFlush(t *testing.T) {
	const (
		ranOut  = "SHUTDOWN_TIMEOUT (50ms) ran out; handlers and jobs still running: "
		unsaved = "flush: 17 records not saved"
		tooLate = "flush: ran out of time"
		gaveUp  = "flush: still running 1s after context deadline exceeded"

		overrun = -time.Minute // as a timeout, this makes the wait end long after the flush's deadline
	)
	testsDone := make(chan struct{})
	t.Cleanup(func() { close(testsDone) })

	// What the server is busy with when the shutdown starts.
	idle := func(*counter) {}
	briefJob := func(work *counter) { work.Go(func() { time.Sleep(listenerGap + 50*ms) }) }
	stuckJob := func(work *counter) { work.Go(func() { <-testsDone }) }
	twoStuck := func(work *counter) { stuckJob(work); stuckJob(work) }

	// What the flush does.
	saves := func(ctx context.Context) error { return ctx.Err() }
	fails := func(context.Context) error { return errors.New("disk full") }
	obeys := func(ctx context.Context) error { <-ctx.Done(); return errors.New("17 records not saved") }
	ignores := func(context.Context) error { <-testsDone; return nil }
	quits := func(ctx context.Context) error { <-ctx.Done(); return nil }
	quitsByOwnTimer := func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		time.Sleep(time.Until(deadline) - 10*ms)
		for time.Now().Before(deadline) { // spin through the last moment, to return before ctx's timer fires
		}
		return nil
	}

	for _, tt := range []struct {
		name    string
		timeout time.Duration
		busy    func(*counter)
		flush   func(context.Context) error
		want    string
	}{
		{"an idle server needs no time", 0, idle, saves, ""},
		{"the flush gets what the shutdown did not use", time.Hour, idle, saves, ""},
		{"the largest timeout does not overflow", math.MaxInt64, idle, saves, ""},
		{"a job finishes before the flush", time.Hour, briefJob, saves, ""},
		{"stuck jobs get the timeout", 50 * ms, twoStuck, saves, ranOut + "2"},
		{"a failed flush", time.Hour, idle, fails, "flush: disk full"},
		{"a slow flush reports its own error", 0, idle, obeys, unsaved},
		{"a flush that returns nil when its context ends", 0, idle, quits, tooLate},
		{"a flush that returns nil by a timer of its own", 0, idle, quitsByOwnTimer, tooLate},
		{"a flush that ignores its context", 0, idle, ignores, gaveUp},
		{"a timeout and a slow flush", 50 * ms, stuckJob, obeys, ranOut + "1\n" + unsaved},
		{"a late wait does not skip the flush", overrun, idle, obeys, unsaved},
		{"a late wait does not shorten the flush's last moment", overrun, idle, ignores, gaveUp},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel() // some rows wait out the flush's 3s
			srv, ln := serveConns(nil)
			var work counter
			tt.busy(&work)

			start := time.Now()
			deadlines := make(chan time.Time, 1)
			watchedFlush := func(ctx context.Context) error {
				if n := work.Load(); n > 0 && time.Since(start) < tt.timeout {
					t.Errorf("the flush started before the timeout, with %d jobs running", n)
				}
				deadline, _ := ctx.Deadline()
				deadlines <- deadline
				return tt.flush(ctx)
			}
			shutdowns, stops := make(chan time.Time, 1), make(chan time.Time, 1)
			srv.RegisterOnShutdown(func() { shutdowns <- time.Now() })
			slowStop := func() { stops <- time.Now(); time.Sleep(20 * ms) } // as if it woke many streams
			var err error
			var deadline, shutDownAt, stoppedAt time.Time
			mustReturn(t, func() {
				err = shutdownAndFlush(srv, ln, slowStop, &work, tt.timeout, watchedFlush)
				deadline, shutDownAt, stoppedAt = <-deadlines, <-shutdowns, <-stops
			})

			toShutdown, toStop := shutDownAt.Sub(ln.closedAt), stoppedAt.Sub(ln.closedAt)
			if want := min(listenerGap, tt.timeout/2); toShutdown < want || toStop < want {
				t.Errorf("Shutdown came %v after the listener closed, and stop %v; want at least %v",
					toShutdown, toStop, want)
			}

			// The flush's deadline shows when the timeout began.
			began := deadline.Add(-3 * sec).Add(-tt.timeout)
			if began.After(stoppedAt) {
				t.Errorf("the timeout began %v after stop was called; want it to cover stop", began.Sub(stoppedAt))
			}
			if began.Before(start) || began.After(ln.closedAt) {
				t.Fatalf("the flush's deadline is %v after the start; want the timeout plus 3s", deadline.Sub(start))
			}
			if had := min(time.Since(deadline), time.Since(start)); tt.want == gaveUp && had < sec {
				t.Errorf("it gave up on the flush %v after its context ended; want 1s", had)
			}
			if !errorSays(err, tt.want) {
				t.Errorf("got %v; want %q", err, tt.want)
			}
		})
	}
}

func TestOverdueRequestIsNotAnsweredDuringTheFlush(t *testing.T) {
	client, conn := net.Pipe()
	started, flushing := make(chan struct{}), make(chan struct{})
	untilFlush := func(http.ResponseWriter, *http.Request) { close(started); <-flushing }
	srv, ln := serveConns(http.HandlerFunc(untilFlush), conn)
	mustReturn(t, func() {
		io.WriteString(client, get("/"))
		<-started
		answered := make(chan bool, 1)
		shutdownAndFlush(srv, ln, func() {}, new(counter), 0, func(context.Context) error {
			close(flushing)
			_, err := client.Read(make([]byte, 1))
			answered <- err == nil
			return nil
		})
		if <-answered {
			t.Error("an overdue request was answered during the flush; want its connection cut first")
		}
	})
}

func TestFlushStartsThoughCloseBlocks(t *testing.T) {
	for _, tt := range []struct {
		name    string
		idle    bool
		running string // the count from before Close
	}{
		{"a busy connection holds up Close", false, "1"},
		{"an idle connection holds up Shutdown", true, "0"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			client, conn := net.Pipe()
			stuck := stuckConn{conn, make(chan struct{})}
			defer close(stuck.release)
			var work counter
			srv, ln := serveConns(work.Handler(routes(context.Background(), &work, new(atomic.Bool))), stuck)
			mustReturn(t, func() {
				io.WriteString(client, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\n")
				io.WriteString(client, ".") // a pipe's write returns once it is read, so the handler is running
				if tt.idle {
					io.WriteString(client, ".")
					go io.Copy(io.Discard, client)
					io.WriteString(client, "GE") // too little to start a request, and read in full only once idle
				}
				start, waited := time.Now(), make(chan time.Duration, 1)
				err := shutdownAndFlush(srv, ln, func() {}, &work, 0, func(context.Context) error {
					waited <- time.Since(start)
					return nil
				})
				if got := <-waited; got < sec {
					t.Errorf("the flush started after %v; want it to wait 1s for the connection", got)
				}
				if err == nil || !strings.Contains(err.Error(), "jobs still running: "+tt.running) {
					t.Errorf("got %v; want a timeout with %s still running", err, tt.running)
				}
				work.Wait(context.Background()) // hangs unless a busy connection was cut
			})
		})
	}
}

// A stuckConn's Close cuts the connection, but does not return until release is closed.
type stuckConn struct {
	net.Conn
	release chan struct{}
}

func (c stuckConn) Close() error {
	err := c.Conn.Close()
	<-c.release
	return err
}

// serveConns returns a server that has accepted conns and is waiting for another connection.
func serveConns(handler http.Handler, conns ...net.Conn) (*http.Server, *fakeListener) {
	srv := &http.Server{Handler: handler}
	ln := &fakeListener{conns: conns, waiting: make(chan struct{}), closed: make(chan struct{})}
	go srv.Serve(ln)
	<-ln.waiting
	return srv, ln
}

// A fakeListener accepts conns and then waits to be closed. Like a real one, it fails to close twice.
type fakeListener struct {
	conns           []net.Conn
	waiting, closed chan struct{}
	closes          atomic.Int32
	closedAt        time.Time
}

func (l *fakeListener) Addr() net.Addr { return new(net.TCPAddr) }

func (l *fakeListener) Accept() (net.Conn, error) {
	if len(l.conns) > 0 {
		conn := l.conns[0]
		l.conns = l.conns[1:]
		return conn, nil
	}
	close(l.waiting)
	<-l.closed
	return nil, net.ErrClosed
}

func (l *fakeListener) Close() error {
	if l.closes.Add(1) > 1 {
		return net.ErrClosed
	}
	l.closedAt = time.Now()
	close(l.closed)
	return nil
}

// TestServerExample runs Example_server as a child process and sends it real signals.
func TestServerExample(t *testing.T) {
	if os.Getenv("DRAINBUDGET_TEST_CHILD") != "" {
		go func() { io.Copy(io.Discard, os.Stdin); os.Exit(2) }() // stdin closes if the parent dies
		if os.Getenv("DRAINBUDGET_TEST_STOP_IN_START_UP") != "" {
			log.SetOutput(startUpStopper{t})
		}
		if os.Getenv("DRAINBUDGET_TEST_HANG_IN_START_UP") != "" {
			signalled := catchSignals()
			log.Print("catching signals")
			_, open := <-signalled
			log.Print("channel closed: ", !open)
			select {} // a start-up that hangs, so no drain ever starts
		}
		Example_server()
		return
	}
	if runtime.GOOS == "windows" || runtime.GOOS == "wasip1" {
		t.Skip("needs Unix signals")
	}

	t.Run("clean drain", func(t *testing.T) { // the README's first command shows this one
		s := startServer(t, "PRE_STOP_DELAY=1s", "SHUTDOWN_TIMEOUT=30s")
		s.signal(syscall.SIGTERM)
		s.awaitLog("drained")
		s.wantExit(0)
	})
	t.Run("a request in flight finishes though SIGTERM repeats", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=300ms", "SHUTDOWN_TIMEOUT=1h")
		idle := s.idleConn()
		finish := s.holdRequest()
		s.signal(syscall.SIGTERM)
		s.awaitLog("draining")
		s.signal(syscall.SIGTERM)
		s.awaitShutdown(idle)
		s.wantElapsed(300*ms + listenerGap)
		s.signal(syscall.SIGTERM)
		finish()
		s.awaitLog("drained")
		s.wantExit(0)
	})
	t.Run("the pause fails readiness and serves until Ctrl-C", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=1h", "SHUTDOWN_TIMEOUT=1h")
		keepAlive := s.dial()
		s.exchange(keepAlive, get("/readyz"), "200 OK")
		s.signal(syscall.SIGTERM)
		s.awaitLog("draining")
		s.exchange(s.dial(), get("/readyz"), "503 Service Unavailable, close")
		s.exchange(keepAlive, get("/"), "200 OK, close")
		s.signal(os.Interrupt)
		s.awaitLog("interrupted")
		s.wantExit(1)
	})
	t.Run("a stuck request gets the pause, the timeout and then the flush", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=100ms", "SHUTDOWN_TIMEOUT=100ms")
		s.holdRequest()
		s.signal(syscall.SIGTERM)
		s.awaitLog("flushed")
		s.awaitLog("SHUTDOWN_TIMEOUT (100ms) ran out; handlers and jobs still running: 1")
		s.wantExit(1)
		s.wantElapsed(200 * ms)
	})
	t.Run("one Ctrl-C drains and a second ends the shutdown", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=-1s", "SHUTDOWN_TIMEOUT=1h")
		idle := s.idleConn()
		s.holdRequest()
		s.signal(os.Interrupt)
		s.awaitLog("draining")
		s.awaitShutdown(idle)
		s.signal(os.Interrupt)
		s.awaitLog("interrupted")
		s.wantExit(1)
	})
	t.Run("the drain survives its log's reader, with the timeout unset", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=-1s")
		idle := s.idleConn()
		finish := s.holdRequest()
		s.stderr.Close()
		s.signal(syscall.SIGTERM)
		s.awaitShutdown(idle)
		finish()
		s.wantExit(0)
	})
	t.Run("unset variables still pause", func(t *testing.T) {
		// A server that pauses for the Budget's field, which is 0, stops listening at once.
		// A brief watch catches that, so the test need not wait out the default 5s.
		s := startServer(t)
		s.signal(syscall.SIGTERM)
		s.awaitLog("draining")
		if s.stopsListening(300 * ms) {
			s.wantElapsed(5 * sec)
		}
	})
	t.Run("a negative timeout does not wait for a request", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=-1s", "SHUTDOWN_TIMEOUT=-1s")
		s.holdRequest()
		s.signal(syscall.SIGTERM)
		s.awaitLog("SHUTDOWN_TIMEOUT (0s) ran out; handlers and jobs still running: 1")
		s.wantExit(1)
	})
	t.Run("a negative timeout drains an idle server", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=-1s", "SHUTDOWN_TIMEOUT=-1s")
		s.signal(syscall.SIGTERM)
		s.awaitLog("drained")
		s.wantExit(0)
	})
	t.Run("a silent connection times out with nothing running", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=-1s", "SHUTDOWN_TIMEOUT=-1s")
		dialled := time.Now()
		s.dial()
		s.exchange(s.dial(), get("/"), "200 OK") // so the earlier connection has been accepted too
		s.signal(syscall.SIGTERM)
		s.awaitLog("flushed")
		if time.Since(dialled) >= 5*sec {
			t.Skip("Shutdown no longer waits for a connection this old")
		}
		s.awaitLog("still running: 0")
		s.wantExit(1)
	})
	t.Run("a job finishes before the flush", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=-1s", "SHUTDOWN_TIMEOUT=1h")
		s.exchange(s.dial(), get("/job"), "202 Accepted")
		s.signal(syscall.SIGTERM)
		s.awaitLog("job done")
		s.awaitLog("flushed")
		s.awaitLog("drained")
		s.wantExit(0)
	})
	t.Run("a stream lasts through the pause and then ends", func(t *testing.T) {
		s := startServer(t, "PRE_STOP_DELAY=300ms", "SHUTDOWN_TIMEOUT=1h")
		stream := s.openStream(s.dial())
		s.signal(syscall.SIGTERM)
		_, err := io.ReadAll(stream)
		check(t, err)
		s.wantElapsed(300*ms + listenerGap)
		s.awaitLog("drained")
		s.wantExit(0)
	})
	t.Run("a stream ends when its client leaves", func(t *testing.T) {
		s := startServer(t)
		conn := s.dial()
		stream := s.openStream(conn)
		check(t, conn.(*net.TCPConn).CloseWrite())
		_, err := io.ReadAll(stream)
		check(t, err)
	})
	t.Run("a bad value or address stops the boot", func(t *testing.T) {
		s := startChild(t, "SHUTDOWN_TIMEOUT=30")
		s.awaitLog(`SHUTDOWN_TIMEOUT: "30"`)
		s.wantExit(1)
		s = startChild(t, "ADDR=127.0.0.1:99999")
		s.awaitLog("invalid port")
		s.wantExit(1)
	})
	t.Run("SIGTERM in the start-up is caught, and the server exits without listening", func(t *testing.T) {
		s := startChild(t, "DRAINBUDGET_TEST_STOP_IN_START_UP=1", "ADDR=127.0.0.1:99999") // listening would exit 1
		s.awaitLog("stopped before serving")
		s.wantExit(0)
	})
	t.Run("Ctrl-C after SIGTERM ends a start-up that hangs", func(t *testing.T) {
		s := startChild(t, "DRAINBUDGET_TEST_HANG_IN_START_UP=1")
		s.awaitLog("catching signals")
		s.signal(syscall.SIGTERM)
		s.awaitLog("channel closed: true")
		s.signal(os.Interrupt)
		s.awaitLog("interrupted")
		s.wantExit(1)
	})
}

// A startUpStopper writes a child's log. On the "starting" line it sends its own process SIGTERM,
// and then holds that line for a second, because Go delivers a signal a little late.
type startUpStopper struct{ t *testing.T }

func (w startUpStopper) Write(line []byte) (int, error) {
	if strings.HasSuffix(string(line), " starting\n") {
		self, err := os.FindProcess(os.Getpid())
		check(w.t, err)
		check(w.t, self.Signal(syscall.SIGTERM))
		time.Sleep(sec)
	}
	return os.Stderr.Write(line)
}

const hangLimit = 30 * time.Second // whatever is still running by then has hung

// A child is a process that runs Example_server, or only its catchSignals.
type child struct {
	t         *testing.T
	cmd       *exec.Cmd
	stderr    io.ReadCloser
	log       *bufio.Scanner
	addr      string
	signalled time.Time // just before the first signal
}

// startServer returns a child that is listening. Each of vars is NAME=value.
//
// It logs the budget so that the README's first command shows the grace period beside the drain.
// The server's own log gives only the pause and the shutdown.
func startServer(t *testing.T, vars ...string) *child {
	t.Helper()
	s := startChild(t, vars...)
	b, err := drainbudget.FromEnv(func(name string) string {
		for _, v := range vars {
			if value, found := strings.CutPrefix(v, name+"="); found {
				return value
			}
		}
		return ""
	})
	check(t, err)
	t.Logf("budget: pause %v, shutdown %v, grace period %ds", b.PreStop(), b.Shutdown(), b.GracePeriodSeconds())
	s.addr, _, _ = strings.Cut(s.awaitLog("listening on "), " ")
	return s
}

func startChild(t *testing.T, vars ...string) *child {
	t.Helper()
	ctx, kill := context.WithTimeout(context.Background(), hangLimit)
	cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestServerExample$")
	t.Cleanup(func() { kill(); cmd.Wait() })
	cmd.Env = []string{"DRAINBUDGET_TEST_CHILD=1", "ADDR=127.0.0.1:0", "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	cmd.Env = append(cmd.Env, vars...)
	_, stdinErr := cmd.StdinPipe()
	stderr, stderrErr := cmd.StderrPipe()
	check(t, errors.Join(stdinErr, stderrErr, cmd.Start()))
	return &child{t: t, cmd: cmd, stderr: stderr, log: bufio.NewScanner(stderr)}
}

// awaitLog prints the log as far as text and returns the rest of that line.
// No test breaks the listener, so a line that reports its failure is an error.
func (s *child) awaitLog(text string) string {
	s.t.Helper()
	for s.log.Scan() {
		s.t.Log("server:", s.log.Text())
		if strings.Contains(s.log.Text(), "stopped accepting connections") {
			s.t.Error("an ordinary stop was logged as the listener's failure")
		}
		if _, rest, found := strings.Cut(s.log.Text(), text); found {
			return rest
		}
	}
	s.t.Fatalf("the log ended without %q", text)
	return ""
}

func (s *child) signal(sig os.Signal) {
	s.t.Helper()
	s.signalled = cmp.Or(s.signalled, time.Now())
	s.t.Logf("sending signal %d (%[1]v)", sig)
	check(s.t, s.cmd.Process.Signal(sig))
}

func (s *child) dial() net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.addr)
	check(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

func get(path string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: test\r\n\r\n"
}

func (s *child) send(conn net.Conn, text string) *http.Response {
	s.t.Helper()
	_, writeErr := io.WriteString(conn, text)
	resp, readErr := http.ReadResponse(bufio.NewReader(conn), nil)
	check(s.t, errors.Join(writeErr, readErr))
	return resp
}

// openStream returns the rest of /stream once its first message has arrived.
func (s *child) openStream(conn net.Conn) io.Reader {
	s.t.Helper()
	stream := bufio.NewReader(s.send(conn, get("/stream")).Body)
	if line, err := stream.ReadString('\n'); line != "tick\n" {
		s.t.Fatalf("the stream began with %q, %v; want a tick", line, err)
	}
	return stream
}

// exchange sends text and checks the response's status, plus ", close" if it tells the client to leave.
func (s *child) exchange(conn net.Conn, text, want string) {
	s.t.Helper()
	resp := s.send(conn, text)
	io.Copy(io.Discard, resp.Body)
	got := resp.Status
	if resp.Close {
		got += ", close"
	}
	if got != want {
		s.t.Fatalf("sent %q, got %s; want %s", text, got, want)
	}
}

// holdRequest returns once a handler is waiting for a request's body, which finish sends.
func (s *child) holdRequest() (finish func()) {
	s.t.Helper()
	conn := s.dial()
	const header = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n"
	s.exchange(conn, header, "100 Continue")
	return func() {
		s.t.Helper()
		s.exchange(conn, ".", "200 OK, close")
	}
}

// stopsListening reports whether the listener closes within watch.
func (s *child) stopsListening(watch time.Duration) bool {
	for start := time.Now(); time.Since(start) < watch; time.Sleep(2 * ms) {
		conn, err := net.Dial("tcp", s.addr)
		if err != nil {
			return true
		}
		conn.Close()
	}
	return false
}

// idleConn returns a keep-alive connection that is between requests. Call it before the first signal.
func (s *child) idleConn() net.Conn {
	s.t.Helper()
	conn := s.dial()
	s.exchange(conn, get("/"), "200 OK")
	return conn
}

// awaitShutdown returns once Shutdown has begun, which it shows by closing idle.
func (s *child) awaitShutdown(idle net.Conn) {
	s.t.Helper()
	if _, err := idle.Read(make([]byte, 1)); err != io.EOF {
		s.t.Fatalf("reading an idle connection gave error %v; want EOF", err)
	}
}

// wantElapsed fails if less than d has passed since the first signal.
func (s *child) wantElapsed(d time.Duration) {
	s.t.Helper()
	if took := time.Since(s.signalled); took < d {
		s.t.Fatalf("got here %v after the signal; want at least %v", took, d)
	}
}

func (s *child) wantExit(code int) {
	s.t.Helper()
	if err := s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("the server ended with error %v; want exit status %d", err, code)
	}
	s.t.Log("server:", s.cmd.ProcessState)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// errorSays reports whether err has exactly the text want. An empty want stands for no error.
func errorSays(err error, want string) bool {
	if err == nil {
		return want == ""
	}
	return want != "" && err.Error() == want
}

// mustReturn calls f, and fails the test if f hangs.
func mustReturn(t *testing.T, f func()) {
	t.Helper()
	done := make(chan struct{})
	go func() { f(); close(done) }()
	select {
	case <-done:
	case <-time.After(hangLimit):
		t.Fatal("still waiting after", hangLimit)
	}
}
