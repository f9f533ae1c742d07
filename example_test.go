package drainbudget_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"example.com/drainbudget"
)

// A server fails readiness, serves through the pause, and then finishes the
// request that is still in flight.
func Example_server() {
	env := map[string]string{"PRE_STOP_DELAY": "200ms", "SHUTDOWN_TIMEOUT": "1h"}
	b, err := drainbudget.FromEnv(func(name string) string { return env[name] }) // or os.Getenv
	if err != nil {
		log.Fatal(err)
	}

	var draining atomic.Bool
	inFlight, shuttingDown := make(chan struct{}), make(chan struct{})
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if draining.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("/slow", func(http.ResponseWriter, *http.Request) {
		close(inFlight)
		<-shuttingDown
	})
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	srv := &http.Server{Handler: mux}
	srv.RegisterOnShutdown(func() { close(shuttingDown) })
	go srv.Serve(ln)

	get := func(path string) string {
		resp, err := http.Get("http://" + ln.Addr().String() + path)
		if err != nil {
			log.Fatal(err)
		}
		defer resp.Body.Close()
		return path + " " + resp.Status
	}
	slow := make(chan string)
	go func() { slow <- get("/slow") }()
	<-inFlight
	fmt.Println("running:", get("/readyz"))

	// SIGTERM would arrive here.
	draining.Store(true)
	pause := time.After(b.PreStop())
	fmt.Println("pausing:", get("/readyz"))
	fmt.Println("pausing:", get("/"))
	<-pause

	// A context derived from a signal's context would already be cancelled.
	ctx, cancel := context.WithTimeout(context.Background(), b.Shutdown())
	defer cancel()
	if err := srv.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("drained:", <-slow)
	// Output:
	// running: /readyz 200 OK
	// pausing: /readyz 503 Service Unavailable
	// pausing: / 200 OK
	// drained: /slow 200 OK
}

// A renderer reads the container's env as the kubelet will, and refuses what it
// cannot see.
func Example_renderer() {
	type envVar struct{ name, value, valueFrom string }
	type container struct {
		env          []envVar
		envFrom      []string
		preStopSleep int64 // seconds
	}

	render := func(c container) (string, error) {
		env := map[string]string{}
		for _, e := range c.env {
			if e.name != drainbudget.EnvPreStopDelay && e.name != drainbudget.EnvShutdownTimeout {
				continue
			}
			if e.valueFrom != "" {
				return "", fmt.Errorf("%s: cannot read valueFrom; give a literal value", e.name)
			}
			env[e.name] = e.value // the last duplicate wins
		}
		if len(c.envFrom) > 0 && len(env) < 2 { // env beats envFrom
			return "", fmt.Errorf("cannot read envFrom; set %s and %s in env",
				drainbudget.EnvPreStopDelay, drainbudget.EnvShutdownTimeout)
		}
		b, err := drainbudget.FromEnv(func(name string) string { return env[name] })
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("terminationGracePeriodSeconds: %d", c.preStopSleep+b.GracePeriodSeconds()), nil
	}

	for _, c := range []container{
		{preStopSleep: 15, env: []envVar{ // 15 + (5 + 120 + 5)
			{name: "SHUTDOWN_TIMEOUT", value: "10s"},
			{name: "DATABASE_URL", valueFrom: "secret/db"},
			{name: "SHUTDOWN_TIMEOUT", value: "2m"},
		}},
		{env: []envVar{{name: "SHUTDOWN_TIMEOUT", valueFrom: "configmap/app"}}},
		{envFrom: []string{"configmap/app"}},
	} {
		fragment, err := render(c)
		if err != nil {
			fmt.Println("refused:", err)
			continue
		}
		fmt.Println(fragment)
	}
	// Output:
	// terminationGracePeriodSeconds: 145
	// refused: SHUTDOWN_TIMEOUT: cannot read valueFrom; give a literal value
	// refused: cannot read envFrom; set PRE_STOP_DELAY and SHUTDOWN_TIMEOUT in env
}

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
	// PRE_STOP_DELAY: "5" is a number with no unit; write it like "10s" or "1500ms"; "0" is the default, "-1s" gives the phase no time at all, and nothing waits forever
	// SHUTDOWN_TIMEOUT: "30s\r" has white space around it; write it like "10s" or "1500ms"; "0" is the default, "-1s" gives the phase no time at all, and nothing waits forever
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

// A flag fills a Budget's field by the same grammar as the variable.
func ExampleParse() {
	var b drainbudget.Budget
	flags := flag.NewFlagSet("server", flag.ContinueOnError)
	flags.Func("shutdown-timeout", "time allowed after the pause", func(s string) (err error) {
		b.ShutdownTimeout, err = drainbudget.Parse(s)
		return err
	})
	if err := flags.Parse([]string{"-shutdown-timeout=90s"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(b.Shutdown())
	// Output: 1m30s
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
	const nodeLimit = 15 // seconds
	for _, b := range []drainbudget.Budget{
		{PreStopDelay: 2 * time.Second, ShutdownTimeout: 8 * time.Second},
		{PreStopDelay: 2 * time.Second}, // and the default 30s
	} {
		need := b.GracePeriodSeconds()
		fmt.Printf("needs %ds, fits: %t\n", need, need <= nodeLimit)
	}
	// Output:
	// needs 15s, fits: true
	// needs 37s, fits: false
}
