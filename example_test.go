package drainbudget_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/drainbudget"
)

// Zero does not turn the pause off. A negative value does.
func ExampleFromEnv() {
	for _, value := range []string{"0", "-1s"} {
		env := map[string]string{"PRE_STOP_DELAY": value}
		b, err := drainbudget.FromEnv(func(name string) string { return env[name] })
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("PRE_STOP_DELAY=%s pauses %v\n", value, b.PreStop())
	}
	// Output:
	// PRE_STOP_DELAY=0 pauses 5s
	// PRE_STOP_DELAY=-1s pauses 0s
}

// One error reports both variables.
func ExampleFromEnv_malformed() {
	env := map[string]string{"PRE_STOP_DELAY": "5", "SHUTDOWN_TIMEOUT": "30s\r"}
	_, err := drainbudget.FromEnv(func(name string) string { return env[name] })
	fmt.Println(err)
	// Output:
	// PRE_STOP_DELAY: "5" has no unit at the end; write it like 10s or 1500ms
	// SHUTDOWN_TIMEOUT: "30s\r" has white space around it; write it like 10s or 1500ms
}

// The same rule can govern a setting of your own.
func ExampleEffective() {
	const defaultFlush = 2 * time.Second
	for _, d := range []time.Duration{0, -time.Second, 10 * time.Second} {
		fmt.Println(d, "gives", drainbudget.Effective(d, defaultFlush))
	}
	// Output:
	// 0s gives 2s
	// -1s gives 0s
	// 10s gives 10s
}

// Parse applies no default and keeps a negative value as it is.
func ExampleParse() {
	for _, value := range []string{"1m30s", "", "-1s", "30"} {
		if d, err := drainbudget.Parse(value); err != nil {
			fmt.Println("refused:", err)
		} else {
			fmt.Printf("%q gives %v\n", value, d)
		}
	}
	// Output:
	// "1m30s" gives 1m30s
	// "" gives 0s
	// "-1s" gives -1s
	// refused: "30" has no unit at the end; write it like 10s or 1500ms
}

// A Budget whose fields are written into a pod's env reads back the same.
func ExampleBudget() {
	rendered := drainbudget.Budget{PreStopDelay: -time.Second, ShutdownTimeout: time.Minute}
	env := map[string]string{
		drainbudget.EnvPreStopDelay:    rendered.PreStopDelay.String(), // not PreStop(), which is "0s"
		drainbudget.EnvShutdownTimeout: rendered.ShutdownTimeout.String(),
	}
	fmt.Println(env)

	read, err := drainbudget.FromEnv(func(name string) string { return env[name] })
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("same:", read == rendered)
	// Output:
	// map[PRE_STOP_DELAY:-1s SHUTDOWN_TIMEOUT:1m0s]
	// same: true
}

// A comparison tells whether a budget fits a limit set elsewhere.
func ExampleBudget_GracePeriodSeconds() {
	const nodeLimit = 20 // seconds
	for _, b := range []drainbudget.Budget{
		{PreStopDelay: 2 * time.Second, ShutdownTimeout: 13 * time.Second},
		{PreStopDelay: 2 * time.Second}, // and the default 30s
	} {
		need := b.GracePeriodSeconds()
		fmt.Printf("needs %ds, fits: %t\n", need, need <= nodeLimit)
	}
	// Output:
	// needs 20s, fits: true
	// needs 37s, fits: false
}

// A renderer works out the grace period from the container in the manifest, not
// from its own environment. Copy container and gracePeriod.
func Example_renderer() {
	for _, manifest := range []string{
		`{"env": [{"name": "PRE_STOP_DELAY", "value": "10s"}, {"name": "SHUTDOWN_TIMEOUT", "value": "2m"}]}`,
		`{"lifecycle": {"preStop": {"sleep": {"seconds": 20}}}}`, // adds to the defaults: 20 + 5 + 30 + 5
		`{"env": [{"name": "PRE_STOP_DELAY", "valueFrom": {"configMapKeyRef": {"name": "app", "key": "pause"}}}]}`,
	} {
		var c container
		if err := json.Unmarshal([]byte(manifest), &c); err != nil {
			log.Fatal(err)
		}
		if seconds, err := gracePeriod(c); err != nil {
			fmt.Println("refused:", err)
		} else {
			fmt.Println("terminationGracePeriodSeconds:", seconds)
		}
	}
	// Output:
	// terminationGracePeriodSeconds: 135
	// terminationGracePeriodSeconds: 60
	// refused: PRE_STOP_DELAY: cannot read valueFrom; give a literal value
}

// A container holds the fields that gracePeriod reads, from JSON or YAML. Every
// field needs both a json and a yaml tag, or some decoders silently skip it.
//
// To read more, such as the container's name, add tagged fields to this type. Do
// not embed it in a struct of your own: some decoders then skip all of its fields.
//
// With k8s.io/api/core/v1 (v0.33 or later), you can write instead:
//
//	type container = corev1.Container
//
// That type has no yaml tags, so decode YAML into it with sigs.k8s.io/yaml. Another
// decoder, such as gopkg.in/yaml.v3, can skip preStop, valueFrom, envFrom and
// stopSignal. gracePeriod then returns too few seconds, with no error.
type container struct {
	Env []struct {
		Name      string    `json:"name" yaml:"name"`
		Value     string    `json:"value" yaml:"value"`
		ValueFrom *struct{} `json:"valueFrom" yaml:"valueFrom"`
	} `json:"env" yaml:"env"`
	EnvFrom   []struct{} `json:"envFrom" yaml:"envFrom"`
	Lifecycle *struct {
		StopSignal *string `json:"stopSignal" yaml:"stopSignal"`
		PreStop    *struct {
			Sleep *struct {
				Seconds int64 `json:"seconds" yaml:"seconds"`
			} `json:"sleep" yaml:"sleep"`
		} `json:"preStop" yaml:"preStop"`
	} `json:"lifecycle" yaml:"lifecycle"`
}

// gracePeriod returns the seconds that c needs to stop. If c would not drain, or
// the manifest does not show how long it needs, the error says what to change.
//
// Call it only for containers that use drainbudget: a database that needs 600
// would get 40. The result is one container's time, with its preStop hook. To get
// the pod's period from it, follow "The grace period" in drainbudget's README.
func gracePeriod(c container) (int64, error) {
	if l := c.Lifecycle; l != nil && l.StopSignal != nil && *l.StopSignal != "SIGTERM" {
		return 0, fmt.Errorf("lifecycle.stopSignal is %q; remove it or use SIGTERM, which starts the drain",
			*l.StopSignal)
	}
	env := map[string]string{}
	for _, e := range c.Env {
		if e.Name != drainbudget.EnvPreStopDelay && e.Name != drainbudget.EnvShutdownTimeout {
			continue
		}
		switch _, seen := env[e.Name]; {
		case seen: // an upgrade merges env by name, so either entry may win
			return 0, fmt.Errorf("%s: is in env more than once; keep one entry", e.Name)
		case e.ValueFrom != nil:
			return 0, fmt.Errorf("%s: cannot read valueFrom; give a literal value", e.Name)
		case strings.Contains(e.Value, "$("):
			return 0, fmt.Errorf("%s: cannot follow a $(...) reference; give a literal value", e.Name)
		}
		env[e.Name] = e.Value
	}
	if len(c.EnvFrom) > 0 && len(env) < 2 { // env overrides envFrom
		return 0, fmt.Errorf("cannot read envFrom; set both %s and %s in env",
			drainbudget.EnvPreStopDelay, drainbudget.EnvShutdownTimeout)
	}
	budget, err := drainbudget.FromEnv(func(name string) string { return env[name] })
	if err != nil {
		return 0, err
	}
	if c.Lifecycle == nil || c.Lifecycle.PreStop == nil {
		return budget.GracePeriodSeconds(), nil
	}
	sleep := c.Lifecycle.PreStop.Sleep // the hook spends the same grace period, before SIGTERM
	if sleep == nil {
		return 0, fmt.Errorf("cannot time this preStop hook; if it only waits, remove it and add its wait to %s; "+
			"otherwise keep it, call gracePeriod on a copy whose Lifecycle is nil, and add the hook's time",
			drainbudget.EnvPreStopDelay)
	}
	if sleep.Seconds < 0 || sleep.Seconds > math.MaxInt32 {
		return 0, fmt.Errorf("preStop.sleep.seconds is %d; use 0 to %d", sleep.Seconds, math.MaxInt32)
	}
	return sleep.Seconds + budget.GracePeriodSeconds(), nil
}

// This is a whole server that drains, for you to copy. Put your start-up at the
// two places marked for it, and the rest of your application in routes and
// flush. Start no jobs or loops in the start-up and buffer nothing there, because
// a signal during it ends the server without a drain or a flush.
//
// On SIGTERM or Ctrl-C after the start-up, it fails its readiness check, keeps
// serving through the pause, and then shuts down. Another SIGTERM changes nothing.
// It logs "drained" only if its connections and its counted work ended in time and
// the flush succeeded. Otherwise it exits 1. It cannot see a job's errors. A crash,
// or Ctrl-C during the drain, ends it without a flush.
//
// Two variables matter when you extend it. The one named work counts the things
// that the shutdown must wait for, and already counts each request. The one named
// stopping is a context that ends just after the shutdown starts. To finish all the
// work that the server has accepted, follow these rules:
//
//  1. Start each job with work.Go. A job is a background task that ends by itself.
//  2. For a queue inside the process, call work.Add(1) before you queue an item,
//     and work.Add(-1) when the item is done. Leave the queue's worker running,
//     and do not count it.
//  3. If handlers or jobs need a loop while they run, do not count it or give it
//     stopping. Such a loop may send a heartbeat, renew a lease or a token, deliver
//     replies or make room in a buffer. It runs on through the flush, so close
//     nothing that it uses, and have flush wait for any save that the loop has begun.
//  4. Run any other endless loop, such as a stream, a WebSocket, a scheduled task or
//     a consumer of an outside queue, in its handler or inside one work.Go. Loop
//     only while stopping.Err() is nil. Finish every item that a read returns, so
//     ask for few at a time, and do not read ahead in a goroutine of your own.
//  5. Let stopping interrupt only the wait for an item, never a query that claims
//     it, the work on it or its acknowledgement. So do not make it the server's
//     BaseContext, which would cancel every request.
//  6. Give a consumer of an outside queue its own client. Open it inside that
//     work.Go, and close it there once all its items are done. If a read blocks
//     until an item comes, end it by a short timeout of the queue's own, such as 1s.
//     Give that read stopping only if it takes nothing but a context, because a
//     client can ignore a context, or drop an item when it ends. Acknowledge each
//     item yourself, once its results are saved, not just buffered.
//  7. Interrupt a WebSocket's read: give it stopping, or call SetReadDeadline once
//     stopping ends. Never poll, and never interrupt it with Close. The last
//     replies can still be lost, so clients must resend any message that gets no
//     reply, and handling a message twice must be harmless.
//  8. Give http.TimeoutHandler work.Handler(h), not h, because on a timeout it
//     returns while h is still running.
//  9. Give a second server, such as gRPC, its own port, and call
//     work.Go(rpc.GracefulStop) just before shutdownAndFlush. If it is an
//     http.Server, wrap its handler in closeWhileDraining and work.Handler, do not
//     exit on its http.ErrServerClosed, and call its Shutdown(context.Background())
//     in that work.Go. Do not call a second server from your own handlers and jobs,
//     because it refuses them from then on.
func Example_server() {
	budget, err := drainbudget.FromEnv(os.Getenv)
	if err != nil {
		log.Fatal(err)
	}

	// Start-up that is safe to cut short, such as waiting for a database, goes here. A signal ends it at once.

	signalled := catchSignals()

	// After a signal the server finishes the start-up below, because a migration that is cut short can block
	// every later start. Run it in this process, not in a child process or an init container, which the signal
	// can kill. A further Ctrl-C still cuts it short, and so does the end of the grace period, so run a long
	// migration as its own step before the rollout.
	log.Print("starting") // start-up that must finish, such as a migration, goes here
	select {
	case <-signalled:
		log.Print("stopped before serving")
		return
	default:
	}

	// The drain closes ln, and Serve closes it again. If you wrap ln, its Close must be safe to call twice,
	// even at the same time.
	ln, err := net.Listen("tcp", cmp.Or(os.Getenv("ADDR"), ":8080"))
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on %s (pause %v, shutdown within %v)", ln.Addr(), budget.PreStop(), budget.Shutdown())

	var draining atomic.Bool
	var work counter
	stopping, stop := context.WithCancel(context.Background())
	handler := closeWhileDraining(&draining, routes(stopping, &work, &draining))
	srv := &http.Server{Handler: work.Handler(handler), ReadHeaderTimeout: 10 * time.Second}
	go func() {
		err := srv.Serve(ln)
		if !draining.Load() {
			log.Fatal(err)
		}
		// Not fatal: accepted work must still finish, and some listeners report their closing with their own error.
		if !errors.Is(err, net.ErrClosed) && !errors.Is(err, http.ErrServerClosed) {
			log.Print("stopped accepting connections: ", err)
		}
	}()

	<-signalled
	draining.Store(true)
	log.Print("draining: /readyz fails, other routes still serve")
	time.Sleep(budget.PreStop())

	if err := shutdownAndFlush(srv, ln, stop, &work, budget.Shutdown(), flush); err != nil {
		log.Fatal(err)
	}
	log.Print("drained")
}

// routes stands for your application. Keep /readyz, and replace the rest. It must
// return quickly, because the drain cannot start until it has. Start your background
// loops here. With a web framework, return its router, and do not call its own Start
// or Run.
//
// Wrap mux in your middleware here, so that the middleware is counted too. Let
// /readyz bypass it, because a balancer can take a redirect for a passing check.
//
// A job outlives its request, whose context ends when the handler returns. If the
// job needs a context, give it context.WithoutCancel(r.Context()).
func routes(stopping context.Context, work *counter, draining *atomic.Bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body) // your work goes here
		io.WriteString(w, "hello\n")
	})
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("/job", func(w http.ResponseWriter, r *http.Request) {
		work.Go(func() {
			time.Sleep(300 * time.Millisecond) // your job goes here
			log.Print("job done")
		})
		w.WriteHeader(http.StatusAccepted)
	})
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		for stopping.Err() == nil {
			io.WriteString(w, "tick\n")
			http.NewResponseController(w).Flush()
			select {
			case <-time.After(time.Second): // wait for your next message here
			case <-r.Context().Done(): // the client left
				return
			case <-stopping.Done(): // ends the wait, and so the loop
			}
		}
	})
	return mux
}

// flush saves what your application has buffered. It runs last, even after a
// timeout, and has until ctx ends. On an overloaded machine, ctx may have ended
// before flush starts. Return an error if anything is left unsaved.
//
// Do not close channels or queues that handlers use: a handler that is still
// running would panic. Once flush has begun, have the buffer refuse new items with
// an error, or such a handler could acknowledge one that is never saved.
func flush(ctx context.Context) error {
	log.Print("flushed") // your saving goes here
	return nil
}

// catchSignals returns a channel that is closed at the first SIGTERM or Ctrl-C. After
// that, SIGTERM changes nothing, and Ctrl-C makes the process exit 1 at once.
//
// SIGPIPE is caught too, or logging would kill the server once the log's reader exits.
//
// Keep the signals' own channels in here. Code that received from one would take the
// signal away, and the server would never drain.
func catchSignals() <-chan struct{} {
	terminate, interrupt := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(terminate, syscall.SIGTERM) // never stopped: SIGTERM can arrive twice
	signal.Notify(interrupt, os.Interrupt)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signalled := make(chan struct{})
	go func() {
		select {
		case <-terminate:
		case <-interrupt:
		}
		close(signalled)
		<-interrupt
		log.Fatal("interrupted: exiting at once")
	}()
	return signalled
}

// shutdownAndFlush closes ln, which is srv's listener. Up to 250ms later, it shuts srv
// down and calls stop. It waits for srv's connections and for work until timeout has
// passed since it was called. Then it tries to cut srv's remaining connections, and
// calls flush. A connection whose Close blocks leaves the rest uncut.
//
// Unless the machine is overloaded, it returns within 4s after the timeout, even if
// flush has not. The error says whether the timeout ran out and whether flush failed.
func shutdownAndFlush(
	srv *http.Server, ln net.Listener, stop func(), work *counter,
	timeout time.Duration, flush func(context.Context) error,
) error {
	// Start from Background: a context tied to the signal would already be cancelled.
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()

	// Since Go 1.25, Shutdown drops a request that it has not read yet. A client can safely retry a refused
	// connection, but not a dropped request. So refuse new connections first, and give those just accepted
	// time to send theirs.
	ln.Close()
	time.Sleep(min(250*time.Millisecond, timeout/2))

	// Waking thousands of streams can take seconds, so stop must run after the timeout's clock has started.
	// It must not run before Shutdown, because an HTTP/2 client can reopen its stream until it is told to leave.
	srv.RegisterOnShutdown(stop)
	// Call Shutdown only once, because each call runs stop. Its other errors come from closing ln again.
	timedOut := errors.Is(await(ctx, srv.Shutdown), context.DeadlineExceeded)
	var err error
	if running := work.Wait(ctx); timedOut || running != 0 {
		err = fmt.Errorf("%s (%v) ran out; handlers and jobs still running: %d",
			drainbudget.EnvShutdownTimeout, timeout, running) // 0 means that only a connection was left
	}

	// Cut overdue requests, or they could acknowledge a write that flush has missed, or hold a pool that it needs.
	await(ctx, func(context.Context) error { return srv.Close() })

	// The grace period leaves 5s to exit after the deadline. The flush's context ends after 3 of those
	// 5 seconds, and await waits 1 more, so that flush can report its own error.
	deadline, _ := ctx.Deadline()
	flushDeadline := deadline.Add(3 * time.Second)
	flushCtx, cancelFlush := context.WithDeadline(context.Background(), flushDeadline)
	defer cancelFlush()
	flushErr := await(flushCtx, func(ctx context.Context) error {
		err := flush(ctx)
		// A flush that returns nil this late may have given up. Check the clock, because
		// ctx.Err() can still be nil when a timer of the flush's own has just fired.
		if err == nil && !time.Now().Before(flushDeadline) {
			return errors.New("ran out of time")
		}
		return err
	})
	if flushErr != nil {
		err = errors.Join(err, fmt.Errorf("flush: %w", flushErr))
	}
	return err
}

// await runs f in a goroutine and returns its result. It gives up 1s after ctx's
// deadline, or 1s after the call if that is later, and leaves f running. The error
// then wraps context.DeadlineExceeded.
//
// A context alone is no limit: a flush can ignore its context, and Shutdown and Close
// can be held up by a stalled TLS client or an overloaded machine.
func await(ctx context.Context, f func(context.Context) error) error {
	deadline, _ := ctx.Deadline()
	// Use a timer, not context.AfterFunc, whose goroutine can start seconds late when the CPU is full.
	giveUp := time.NewTimer(max(time.Until(deadline.Add(time.Second)), time.Second))
	defer giveUp.Stop()
	result := make(chan error, 1)
	go func() { result <- f(ctx) }()
	select {
	case err := <-result:
		return err
	case <-giveUp.C:
		return fmt.Errorf("still running 1s after %w", context.DeadlineExceeded)
	}
}

// A counter counts work that has not finished. http.Server.Shutdown waits only for
// connections, so by itself it misses a job, a WebSocket's handler and an HTTP/2
// handler whose caller gave up.
type counter struct{ atomic.Int64 }

// Go counts job and runs it in a goroutine.
func (c *counter) Go(job func()) {
	c.Add(1) // before the goroutine starts, so that Wait cannot miss it
	go func() {
		job()
		c.Add(-1) // not deferred: a job that panics must not look finished
	}()
}

// Handler returns a handler that counts each request while next serves it.
func (c *counter) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.Add(1)
		defer c.Add(-1) // deferred, because the server carries on after a handler panics
		next.ServeHTTP(w, r)
	})
}

// Wait returns the count once it is zero or ctx has ended.
func (c *counter) Wait(ctx context.Context) int64 {
	for {
		if n := c.Load(); n == 0 || ctx.Err() != nil {
			return n
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// closeWhileDraining tells keep-alive clients to leave while draining is true,
// by setting "Connection: close" on their responses. SetKeepAlivesEnabled(false)
// is no substitute: it closes connections that clients are about to use.
//
// HTTP/2 responses do not get the header. On HTTP/2, Go answers it by closing the
// connection to new requests, so any that the client has just sent are refused.
// That would happen again on each new connection throughout the pause. HTTP/2
// clients are told to leave later, by Shutdown.
//
// A WebSocket handshake does not get it either: a reverse proxy keeps the header
// in its reply, which some clients then reject. Other upgrades do get it, because
// some clients offer h2c (HTTP/2 without TLS) on every ordinary request.
func closeWhileDraining(draining *atomic.Bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if draining.Load() && r.ProtoMajor == 1 && !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}
