package drainbudget_test

import (
	"math"
	"math/big"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/drainbudget"
)

// The causes, as a message words them.
const (
	unit       = "is a number with no unit"
	space      = "has white space around it"
	quotes     = "has quotes kept in the value"
	unexpanded = "is a variable that was not expanded"
	outOfRange = "is out of range"
	syntax     = "is not a Go duration"
)

const (
	advice  = `; write it like "10s" or "1500ms"; "0" is the default, "-1s" gives the phase no time at all, and nothing waits forever`
	tooLong = `value is over the limit of 256 bytes; write it like "10s" or "1500ms"`
)

var accepted = []struct {
	in   string
	want time.Duration
}{
	{"", 0},
	{"0", 0},
	{"+0", 0},
	{"-0", 0},
	{"0s", 0},
	{"-0s", 0},
	{"0.1ns", 0},
	{"-0.1ns", 0},
	{"30s", 30 * time.Second},
	{"+30s", 30 * time.Second},
	{"1m30s", 90 * time.Second},
	{"500ms", 500 * time.Millisecond},
	{"1.5s", 1500 * time.Millisecond},
	{".5s", 500 * time.Millisecond},
	{"10us", 10 * time.Microsecond},
	{"10\u00b5s", 10 * time.Microsecond},
	{"10\u03bcs", 10 * time.Microsecond},
	{"1ns", 1},
	{"2h", 2 * time.Hour},
	{"-1s", -time.Second},
	{"-1ns", -1},
	{"2562047h", 2562047 * time.Hour},
	{"9223372036854775807ns", math.MaxInt64},
	{"-9223372036854775808ns", math.MinInt64},
	{strings.Repeat("0", 254) + "1s", time.Second}, // 256 bytes
}

var refused = []struct{ in, cause string }{
	{"30", unit},
	{"30000", unit},
	{"30000000000", unit},
	{"1.5", unit},
	{"-1", unit},
	{"0.0", unit},
	{"5", unit},
	{"00", unit},
	{"+30", unit},
	{".5", unit},
	{"5.", unit},
	{"12345678901234567890123", unit},

	{"30s\r", space},
	{"30s\n", space},
	{" 30s", space},
	{" ", space},
	{"\t30s\r\n", space},
	{"30s\u00a0", space},
	{"30\r", space},
	{"\"30s\"\r", space},

	{`"30s"`, quotes},
	{"'30s'", quotes},
	{"`30s`", quotes},
	{"\u201c30s\u201d", quotes},
	{"\u201830s\u2019", quotes},
	{`\"30s\"`, quotes},
	{`"30s`, quotes},
	{`""`, quotes},
	{`"$DRAIN"`, quotes},

	{"${DRAIN}", unexpanded},
	{"$(DRAIN)", unexpanded},
	{"$DRAIN", unexpanded},
	{"${DRAIN:-30}s", unexpanded},

	{"9999999h", outOfRange},
	{"99999999999999999999s", outOfRange},
	{"2562048h", outOfRange},
	{"-2562048h", outOfRange},
	{"2562047h48m", outOfRange},
	{"2562047.9h", outOfRange},
	{"9223372036854775808ns", outOfRange},
	{"-9223372036854775809ns", outOfRange},
	{strings.Repeat("123456789", 28) + "h", outOfRange},

	{"30S", syntax},
	{"30 s", syntax},
	{"30sec", syntax},
	{"1m30", syntax},
	{"1 30s", syntax},
	{"1M", syntax},
	{"1d", syntax},
	{"PT30S", syntax},
	{"00:00:30", syntax},
	{"1,5s", syntax},
	{"1e+06s", syntax},
	{"30s # drain", syntax},
	{"<no value>", syntax},
	{"none", syntax},
	{"unlimited", syntax},
	{"\u22121s", syntax},
	{"30\u0441", syntax},
	{"\ufeff30s", syntax},
	{"\xff", syntax},
	{"-", syntax},
	{".", syntax},
	{"--1", syntax},
	{"1.2.3", syntax},
	{"inf", syntax},
	{"1m-30s", syntax},
	{"\uff13\uff10s", syntax},             // full-width digits
	{"99999999999999999999d", syntax},     // no smaller number would parse
	{strings.Repeat("\xff", 256), syntax}, // the longest message
}

// env is a getenv that holds the two variables and nothing else.
func env(preStop, shutdown string) func(string) string {
	vars := map[string]string{"PRE_STOP_DELAY": preStop, "SHUTDOWN_TIMEOUT": shutdown}
	return func(name string) string { return vars[name] }
}

func TestConstants(t *testing.T) {
	if a, b := drainbudget.EnvPreStopDelay, drainbudget.EnvShutdownTimeout; a != "PRE_STOP_DELAY" || b != "SHUTDOWN_TIMEOUT" {
		t.Errorf("names = %q, %q; want PRE_STOP_DELAY, SHUTDOWN_TIMEOUT", a, b)
	}
	if a, b := drainbudget.DefaultPreStopDelay, drainbudget.DefaultShutdownTimeout; a != 5*time.Second || b != 30*time.Second {
		t.Errorf("defaults = %v, %v; want 5s, 30s", a, b)
	}
}

func TestParseAccepts(t *testing.T) {
	for _, tt := range accepted {
		if got, err := drainbudget.Parse(tt.in); got != tt.want || err != nil {
			t.Errorf("Parse(%+q) = %v, %v; want %v", tt.in, got, err, tt.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, tt := range refused {
		want := strconv.QuoteToASCII(tt.in) + " " + tt.cause
		if got, err := drainbudget.Parse(tt.in); got != 0 || err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Parse(%+q) = %v, %v; want 0, %s...", tt.in, got, err, want)
		}
	}
}

func TestParseMessages(t *testing.T) {
	for _, tt := range []struct{ in, want string }{
		{"30000", `"30000" is a number with no unit` + advice},
		{"30s\r", `"30s\r" has white space around it` + advice},
		{`"30s"`, `"\"30s\"" has quotes kept in the value` + advice},
		{"${DRAIN}", `"${DRAIN}" is a variable that was not expanded` + advice},
		{"9999999h", `"9999999h" is out of range (about 2562047h either side of zero)` + advice},
		{"\u22121s", `"\u22121s" is not a Go duration (the units are ns, us, ms, s, m and h)` + advice},
		{strings.Repeat("0", 255) + "1s", tooLong}, // well formed, but 257 bytes
		{strings.Repeat("\u00b5", 129), tooLong},   // bytes count, not runes
	} {
		if got, err := drainbudget.Parse(tt.in); got != 0 || err == nil || err.Error() != tt.want {
			t.Errorf("Parse(%+q) = %v, %v\nwant 0, %s", tt.in, got, err, tt.want)
		}
	}
}

func TestAdviceParses(t *testing.T) {
	shown := regexp.MustCompile(`-?[0-9][0-9a-z.]*`)
	for _, tt := range refused {
		_, err := drainbudget.Parse(tt.in)
		if err == nil {
			t.Fatalf("Parse(%+q) succeeded", tt.in)
		}
		values := shown.FindAllString(strings.TrimPrefix(err.Error(), strconv.QuoteToASCII(tt.in)), -1)
		if len(values) == 0 {
			t.Errorf("Parse(%+q) shows no value to write: %v", tt.in, err)
		}
		for _, v := range values {
			if _, err := drainbudget.Parse(v); err != nil {
				t.Errorf("Parse(%+q) advises a bad value: %v", tt.in, err)
			}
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

func TestBudget(t *testing.T) {
	const s, ms = time.Second, time.Millisecond
	for _, tt := range []struct {
		preStop, shutdown         string
		wantPreStop, wantShutdown time.Duration
		wantGrace                 int64
	}{
		{"", "", 5 * s, 30 * s, 40},
		{"0", "0", 5 * s, 30 * s, 40},
		{"-0s", "-0.1ns", 5 * s, 30 * s, 40},
		{"10s", "1m", 10 * s, 60 * s, 75},
		{"-1s", "", 0, 30 * s, 35},
		{"", "-1s", 5 * s, 0, 10},
		{"-1s", "-1s", 0, 0, 5},
		{"500ms", "1500ms", 500 * ms, 1500 * ms, 8},
		{"1ns", "1ns", 1, 1, 7},
		{"999999999ns", "1000000001ns", s - 1, s + 1, 8},
		{"1s", "2147483640s", s, 2147483640 * s, 2147483646},
		{"2s", "2147483640s", 2 * s, 2147483640 * s, 2147483647},
		{"3s", "2147483640s", 3 * s, 2147483640 * s, 2147483647},
		{"2562047h", "2562047h", 2562047 * time.Hour, 2562047 * time.Hour, 2147483647},
		{"9223372036854775807ns", "-1s", math.MaxInt64, 0, 2147483647},
	} {
		b, err := drainbudget.FromEnv(env(tt.preStop, tt.shutdown))
		if err != nil || b.PreStop() != tt.wantPreStop || b.Shutdown() != tt.wantShutdown || b.GracePeriodSeconds() != tt.wantGrace {
			t.Errorf("%q, %q: got %v, %v, %d, error %v; want %v, %v, %d", tt.preStop, tt.shutdown,
				b.PreStop(), b.Shutdown(), b.GracePeriodSeconds(), err, tt.wantPreStop, tt.wantShutdown, tt.wantGrace)
		}
	}
}

func TestFromEnvErrors(t *testing.T) {
	const (
		badPreStop  = `PRE_STOP_DELAY: "5" ` + unit + advice
		badShutdown = `SHUTDOWN_TIMEOUT: "1m\n" ` + space + advice
	)
	for _, tt := range []struct{ preStop, shutdown, want string }{
		{"5", "1m", badPreStop},
		{"5s", "1m\n", badShutdown},
		{"5", "1m\n", badPreStop + "\n" + badShutdown},
		{"5s", strings.Repeat("x", 257), "SHUTDOWN_TIMEOUT: " + tooLong},
	} {
		b, err := drainbudget.FromEnv(env(tt.preStop, tt.shutdown))
		if b != (drainbudget.Budget{}) || err == nil || err.Error() != tt.want {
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
		f.Add(tt.in)
	}
	f.Add(strings.Repeat("0", 255) + "1s")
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
		// Quoting turns a byte into at most four.
		if limit := 4*min(len(s), 256) + 200; len(msg) > limit {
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

		if got, err := drainbudget.FromEnv(env(b.PreStopDelay.String(), b.ShutdownTimeout.String())); got != b || err != nil {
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
