#!/bin/sh
# Keeps a service registered with Headgate until SIGTERM or Ctrl-C. Run it beside a service that
# you cannot change. It needs curl 7.76 or later.
set -u
name=shop
routes='["/products/**"]'
admin=${HEADGATE_ADMIN:-http://127.0.0.1:7777}
uri=${SERVICE_URI:-http://localhost:3000}
ttl=${TTL_SECONDS:-30}

# A failure is only logged: the next heartbeat is the retry. The token goes in on standard input,
# where `ps` does not show it.
call() {
    reply=$(printf 'Authorization: Bearer %s' "${HEADGATE_REGISTRATION_TOKEN:-}" |
        curl -sS --fail-with-body --max-time 5 -H @- "$@" 2>&1) || echo "headgate: $reply" >&2
}

trap 'call -X DELETE -G --data-urlencode "uri=$uri" "$admin/internal/service/$name"; exit' INT TERM
while true; do
    call "$admin/internal/service" -H 'Content-Type: application/json' -d '
        {"name": "'"$name"'", "uri": "'"$uri"'", "routes": '"$routes"', "ttlSeconds": '"$ttl"'}'
    sleep $(((ttl + 2) / 3)) &
    wait $!
done
