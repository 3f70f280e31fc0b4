# From the repository's root: docker build -f deploy/Dockerfile -t terminald .

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --profile dist --path . --root /out

# Commands need a shell and the usual programs, which rules out a distroless image.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home terminald \
    && install -d -o terminald -g terminald -m 0700 /var/lib/terminald \
    && install -d -o terminald -g terminald /var/cache/terminald /workspace
COPY --from=build /out/bin/terminald /usr/local/bin/terminald

# `terminald health` calls the first address. The socket lets it work with or without TLS on the port.
ENV TERMINALD_LISTEN=unix:/var/lib/terminald/terminald.sock,0.0.0.0:50051 \
    TERMINALD_STATE=/var/lib/terminald \
    TERMINALD_CONFIG=/var/lib/terminald/terminal.json \
    TERMINALD_CACHE=/var/cache/terminald \
    TERMINALD_WORKSPACE=/workspace \
    TERMINALD_LOG_FORMAT=json \
    LANG=C.UTF-8
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /workspace
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=6s --start-period=5s CMD ["terminald", "health"]
# The server reaps orphans, so it needs no init process.
ENTRYPOINT ["terminald"]
