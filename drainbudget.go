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

// The variables that [FromEnv] reads.
const (
	EnvPreStopDelay    = "PRE_STOP_DELAY"
	EnvShutdownTimeout = "SHUTDOWN_TIMEOUT"
)

// The length of each phase when its value is zero.
const (
	DefaultPreStopDelay    = 5 * time.Second
	DefaultShutdownTimeout = 30 * time.Second
)

const (
	maxValueBytes     = 256
	exitMarginSeconds = 5
)

// A Budget holds the two values as configured. The zero Budget is the default
// budget.
//
// Wait on the methods; write the fields. A server that waits on the fields
// does not drain at all when the variables are unset. The methods' results
// have been through [Effective], so they do not belong in a pod's env.
//
// If you compute a field, say by subtracting from a cap, store a result of
// zero as a negative value, or the phase grows back to its default.
type Budget struct {
	PreStopDelay    time.Duration // from PRE_STOP_DELAY
	ShutdownTimeout time.Duration // from SHUTDOWN_TIMEOUT
}

// FromEnv reads both variables through getenv and applies [Parse] to each.
// A server passes os.Getenv. A renderer passes a lookup in the env of the
// container that it renders.
//
// On failure it returns the zero Budget and an error with one line for each
// malformed variable, under its name. Stop there: that Budget is not what the
// operator asked for.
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

// PreStop returns how long to keep serving after readiness starts to fail.
//
// The pause runs inside the process, after SIGTERM. It is not a Kubernetes
// preStop hook: if the container has one, add the hook's seconds to
// [Budget.GracePeriodSeconds].
func (b Budget) PreStop() time.Duration {
	return Effective(b.PreStopDelay, DefaultPreStopDelay)
}

// Shutdown returns how long the server may take to stop.
//
// It is one deadline for everything after the pause (requests in flight,
// workers, flushes), and it starts when the pause ends. Pass the result to
// context.WithTimeout even when it is 0, and not to an API that reads 0 as
// no limit.
func (b Budget) Shutdown() time.Duration {
	return Effective(b.ShutdownTimeout, DefaultShutdownTimeout)
}

// GracePeriodSeconds returns the terminationGracePeriodSeconds that covers b:
// each effective phase rounded up to whole seconds, plus 5 for the process to
// exit. It saturates at [math.MaxInt32], because Kubernetes can overflow a huge
// period into a deadline in the past. The formula and its cap are stable,
// since a change would roll every pod.
//
// The result is for one container. For a pod, take the longest of its
// containers, which stop together, and add each of its native sidecars, which
// stop afterwards, one by one.
//
// A grace period is a request. Karpenter, node shutdown, node-pressure eviction
// or a spot notice can grant less. A PodDisruptionBudget decides whether a pod
// may be evicted, not how long it drains.
func (b Budget) GracePeriodSeconds() int64 {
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

// Effective returns the length of a phase configured as d: def if d is zero,
// 0 if d is negative, and otherwise d.
//
// Apply it once. It is not idempotent: none becomes 0, which reads back as the
// default.
func Effective(d, def time.Duration) time.Duration {
	if d == 0 {
		return def
	}
	return max(d, 0)
}

// Parse reads one value, such as a flag or a config file's entry, and returns
// it as configured, before [Effective]. The empty string gives 0.
//
// On failure it returns 0 and an error, one line of printable ASCII, that
// quotes the value, gives the cause and says how to write a duration.
func Parse(s string) (time.Duration, error) {
	const form = "write it like 10s or 1500ms"
	if s == "" {
		return 0, nil
	}
	if len(s) > maxValueBytes {
		return 0, fmt.Errorf("value is over the limit of %d bytes; %s", maxValueBytes, form)
	}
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
// It never proposes a repair: 30000 may be seconds or milliseconds.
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
