# Headgate's settings. /usr/share/doc/headgate/settings.md describes them all.
# After a change: systemctl reload headgate
#
# Anyone on this machine can read this file. Write a secret as ${NAME}, and set NAME in
# /etc/default/headgate with mode 0600.

# Only this machine can call. ":8085" opens the gateway to the network.
listen: 127.0.0.1:8085

admin:
  listen: 127.0.0.1:7777

# Nodes with the same Redis are one fleet. Without this, a private Redis runs in /var/lib/headgate.
#redis: redis://redis.internal:6379

plans:
  free: {rate: 10/s}
  pro: {rate: 50/s}
  enterprise: {rate: 500/s}
anonymousPlan: free

# Services can also register themselves, on the admin listener.
#services:
#  - {name: shop, uri: "http://127.0.0.1:3000", routes: ["/products/**"]}
