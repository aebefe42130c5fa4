# From the project's root: docker build -f docker/Dockerfile --target nginx|sidecar|demo .

FROM debian:bookworm-slim AS base
ENV DEBIAN_FRONTEND=noninteractive

FROM base AS packages
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /source
RUN make -C /source package

FROM base AS demo
RUN apt-get update && apt-get install -y --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/*
COPY examples/demo_service.py /usr/local/bin/demo-service
USER 10001:10001
EXPOSE 7776
STOPSIGNAL SIGINT
HEALTHCHECK --interval=10s CMD ["python3", "-c", \
    "import urllib.request as r; r.urlopen('http://127.0.0.1:7776/api/resource')"]
ENTRYPOINT ["/usr/local/bin/demo-service", "--host", "0.0.0.0"]

# nginx and the sidecar share /var/lib/headgate, a process namespace and a user.
FROM base AS nginx
COPY --from=packages /source/build/libnginx-mod-http-headgate_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl /tmp/*.deb \
    && rm -rf /var/lib/apt/lists/* /tmp/*.deb \
    && install -d -o 10001 -g 10001 -m 0700 /var/lib/headgate
COPY docker/nginx.conf /etc/nginx/nginx.conf
COPY docker/start-nginx /usr/local/bin/start-nginx
USER 10001:10001
EXPOSE 8085 7777
STOPSIGNAL SIGQUIT
HEALTHCHECK --interval=10s --start-period=30s CMD ["curl", "-fsS", \
    "--unix-socket", "/var/lib/headgate/control.sock", "http://localhost/config"]
ENTRYPOINT ["/usr/local/bin/start-nginx"]

FROM base AS sidecar
COPY --from=packages /source/build/headgate_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl /tmp/*.deb \
    && rm -rf /var/lib/apt/lists/* /tmp/*.deb \
    && install -d -o 10001 -g 10001 -m 0700 /var/lib/headgate
COPY docker/headgate.yaml /etc/headgate/headgate.yaml
COPY docker/start-sidecar /usr/local/bin/start-sidecar
ENV STATE_DIRECTORY=/var/lib/headgate
USER 10001:10001
HEALTHCHECK --interval=10s --start-period=30s CMD ["curl", "-fsS", \
    "--unix-socket", "/var/lib/headgate/admin.sock", "http://localhost/readyz"]
ENTRYPOINT ["/usr/local/bin/start-sidecar"]
CMD ["serve", "--config", "/etc/headgate/headgate.yaml"]
