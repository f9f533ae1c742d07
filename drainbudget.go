package drainbudget

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// The environment variables that [FromEnv] reads.
const (
	EnvPreStopDelay    = "PRE_STOP_DELAY"   // sets the pause after SIGTERM
	EnvShutdownTimeout = "SHUTDOWN_TIMEOUT" // limits the shutdown that follows
)

// The length of each phase when its value is zero.
const (
	DefaultPreStopDelay    = 5 * time.Second  // the pause
	DefaultShutdownTimeout = 30 * time.Second // the shutdown
)

const (
	maxValueBytes     = 256
	exitMarginSeconds = 5
)

// A Budget holds the two values as they were set, before defaults apply. The
// zero Budget selects both defaults.
//
// Use PreStop and Shutdown for timers, because an unset variable leaves its
// field at 0. Use the fields to write the variables, because the methods return
// 0 for no time, and a variable set to 0 selects the default. For the same
// reason, if you compute a field and mean no time, make it negative.
type Budget struct {
	PreStopDelay    time.Duration // how long to keep serving after SIGTERM
	ShutdownTimeout time.Duration // how long the shutdown may then take
}

// FromEnv reads both variables through getenv and applies [Parse] to each.
// A server passes os.Getenv. A renderer passes a function that looks in the
// container's env list.
//
// The error has one line for each bad variable and names it. If the error is
// not nil, the Budget is zero; do not use it.
func FromEnv(getenv func(string) string) (Budget, error) {
	preStop, preStopErr := parseVar(getenv, EnvPreStopDelay)
	shutdown, shutdownErr := parseVar(getenv, EnvShutdownTimeout)
	if err := errors.Join(preStopErr, shutdownErr); err != nil {
		return Budget{}, err
	}
	return Budget{PreStopDelay: preStop, ShutdownTimeout: shutdown}, nil
}

func parseVar(getenv func(string) string, name string) (time.Duration, error) {
	d, err := Parse(getenv(name))
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return d, err
}

// PreStop returns how long to pause after SIGTERM. The server keeps serving
// but reports that it is not ready, so that traffic moves elsewhere.
//
// The pause is not a Kubernetes preStop hook, which runs before SIGTERM. If the
// container has such a hook, add its seconds to [Budget.GracePeriodSeconds].
func (b Budget) PreStop() time.Duration {
	return Effective(b.PreStopDelay, DefaultPreStopDelay)
}

// Shutdown returns how long the server may take to stop, counted from the end
// of the pause. Requests, workers and cleanup all share this time.
//
// Pass the result to context.WithTimeout even when it is 0. Do not pass it to
// an API that reads 0 as no limit.
func (b Budget) Shutdown() time.Duration {
	return Effective(b.ShutdownTimeout, DefaultShutdownTimeout)
}

// GracePeriodSeconds returns the terminationGracePeriodSeconds that b needs:
// PreStop and Shutdown, each rounded up to whole seconds, plus 5 for the process
// to exit. The result is at most [math.MaxInt32].
//
// It covers one container that uses this package; other containers have their
// own needs. A pod needs the longest of its containers' times, plus the time of
// each native sidecar (a helper container that stops after them).
//
// The platform can grant less, for example when it shuts a machine down.
func (b Budget) GracePeriodSeconds() int64 {
	// The cap exists because Kubernetes can overflow a huge period into a
	// deadline that comes far too soon. The formula and the cap must not change:
	// a new result would restart every pod.
	//
	// No formula can allow for Karpenter, node shutdown, node-pressure eviction
	// or a spot notice, which cut the period short. A PodDisruptionBudget only
	// decides whether a pod may be evicted, not how long it drains.
	return min(ceilSeconds(b.PreStop())+ceilSeconds(b.Shutdown())+exitMarginSeconds, math.MaxInt32)
}

// ceilSeconds rounds a non-negative d up. It divides first, because adding to
// d could overflow.
func ceilSeconds(d time.Duration) int64 {
	seconds := int64(d / time.Second)
	if d%time.Second != 0 {
		seconds++
	}
	return seconds
}

// Effective returns the length of a phase that was set to d: def if d is zero,
// 0 if d is negative, and otherwise d.
//
// Call it only once for a value. A negative d gives 0, so a second call would
// give def.
func Effective(d, def time.Duration) time.Duration {
	if d == 0 {
		return def
	}
	return max(d, 0)
}

// Parse reads one value, such as a flag, without applying a default. It accepts
// the empty string, as 0, and whatever [time.ParseDuration] accepts, up to 256
// bytes. So it refuses a bare 30, and a value with spaces or quotes around it.
//
// On failure it returns 0 and an error that gives the cause in one line of
// printable ASCII. The error shows the value unless it is too long.
func Parse(s string) (time.Duration, error) {
	const form = "write it like 10s or 1500ms"
	if s == "" {
		return 0, nil
	}
	if len(s) > maxValueBytes {
		return 0, fmt.Errorf("value is over the limit of %d bytes; %s", maxValueBytes, form)
	}
	// Nothing is repaired first. A bare 30 means seconds to some people and
	// milliseconds to others, and trimming would let a renderer accept a value
	// that a server using plain time.ParseDuration refuses at boot.
	d, err := time.ParseDuration(s)
	if err == nil {
		return d, nil
	}
	advice := form
	if seeksSpecialValue(s) {
		advice += "; 0 selects the default, -1s means no wait, and there is no unlimited setting"
	}
	return 0, fmt.Errorf("%+q %s; %s", s, diagnose(s), advice)
}

// Patterns for a refused value. They are compiled on use, so that a program
// with good values never pays for them.
const (
	// A comment's marker, unless it is part of a placeholder or a URL.
	comment = `^[^{:]*(#([^{]|$)|//|/\*|\s;|;\s)`

	placeholder = `\$[\w{(]` + // shell and Kubernetes: $X, ${X}, $(X)
		`|\{[{%]|\{` + identifier + `\}|<[%\pL].*>` + // templates: {{ .X }}, {x}, <no value>
		`|@` + identifier + `@|__` + identifier + `__` + // build tools: @X@, __X__
		`|%` + identifier + `%|!` + identifier + `!` + // Windows: %X%, !X!
		`|^%[\pL(!]` // format strings: %ds, %(x)s, %!d(MISSING)
	identifier = `[\pL_][\w.-]*`

	// Anything but printable ASCII and the two letters that can mean micro.
	oddCharacter = `[^ -~\x{b5}\x{3bc}]`
)

// diagnose says why time.ParseDuration refused s, outermost fault first.
func diagnose(s string) string {
	switch odd := find(oddCharacter, s); {
	case strings.TrimSpace(s) != s:
		return "has white space around it"
	case find(comment, s) != "":
		return "has a comment in it"
	case strings.TrimFunc(s, isQuote) != s:
		return "has quotation marks as part of the value"
	case find(placeholder, s) != "":
		return "has a placeholder that was not filled in"
	case odd != "":
		return "has an invisible or non-ASCII character, " + strings.Trim(strconv.QuoteToASCII(odd), `"`)
	case find(`[\d.]$`, s) != "" && wellFormed(s+"s"):
		return "has no unit at the end"
	case wellFormed(s):
		return "is out of range (about 292 years at most)"
	default:
		return "is not a duration (units: ns, us, ms, s, m, h)"
	}
}

// seeksSpecialValue reports whether s may be an attempt to turn a phase off or
// to lift its limit: a negative number, a zero or a word.
func seeksSpecialValue(s string) bool {
	s, _, _ = strings.Cut(s, "#") // a comment's words do not count
	nonZeroDigit := find(`[^\PN0]`, s) != ""
	zeroOrWord := find(`[0\pL∞]`, s) != "" && !nonZeroDigit && find(placeholder, s) == ""
	return zeroOrWord || find(`^-\.?\d`, s) != ""
}

func find(pattern, s string) string {
	return regexp.MustCompile(pattern).FindString(s)
}

func isQuote(r rune) bool {
	return r == '`' || unicode.Is(unicode.Quotation_Mark, r)
}

// wellFormed reports whether s is a duration in all but size.
// time.ParseDuration has the same error for overflow as for bad syntax, so it
// is asked about s with every digit zeroed, which cannot overflow.
func wellFormed(s string) bool {
	_, err := time.ParseDuration(strings.Map(func(r rune) rune {
		if strings.ContainsRune("123456789", r) {
			return '0'
		}
		return r
	}, s))
	return err == nil
}
