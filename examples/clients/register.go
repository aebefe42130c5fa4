// Keeps a service registered with Headgate until SIGTERM or Ctrl-C. Go 1.16 or later.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

const serviceName = "shop"

var routes = []string{"/products/**"}

func setting(name, otherwise string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	return otherwise
}

// A failure is only logged: the next heartbeat is the retry.
func call(method, path string, body []byte) {
	admin := setting("HEADGATE_ADMIN", "http://127.0.0.1:7777")
	request, err := http.NewRequest(method, admin+path, bytes.NewReader(body))
	if err != nil {
		log.Fatal("headgate: ", err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+os.Getenv("HEADGATE_REGISTRATION_TOKEN"))
	reply, err := (&http.Client{Timeout: 5 * time.Second}).Do(request)
	if err != nil {
		log.Print("headgate: ", err)
		return
	}
	defer reply.Body.Close()
	if text, _ := io.ReadAll(reply.Body); reply.StatusCode >= 300 {
		log.Printf("headgate: %s", text)
	}
}

// In a service, run this in a goroutine once the service listens.
func stayRegistered(ctx context.Context, uri string, ttlSeconds int) {
	registration, _ := json.Marshal(map[string]interface{}{
		"name": serviceName, "uri": uri, "routes": routes, "ttlSeconds": ttlSeconds,
	})
	for ctx.Err() == nil {
		call("POST", "/internal/service", registration)
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(ttlSeconds) * time.Second / 3):
		}
	}
	call("DELETE", "/internal/service/"+serviceName+"?uri="+url.QueryEscape(uri), nil)
}

func main() {
	ttlSeconds, err := strconv.Atoi(setting("TTL_SECONDS", "30"))
	if err != nil {
		log.Fatal("TTL_SECONDS: ", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	stayRegistered(ctx, setting("SERVICE_URI", "http://localhost:3000"), ttlSeconds)
}
