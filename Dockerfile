# The runtime image needs a glibc at least as new as the builder's, and libgcc; it needs no shell.
ARG BUILDER_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILDER_IMAGE} AS builder
# The profile-guided build compiles twice, and makes calls on loopback in between. `false` gives the plain one.
ARG PGO=true
RUN case "$PGO" in \
        true) apt-get update \
            && apt-get install --yes --no-install-recommends nginx-light openssl python3 wrk \
            && rustup component add llvm-tools ;; \
        false) ;; \
        *) echo "PGO must be true or false, not '$PGO'" >&2 && exit 1 ;; \
    esac
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    if [ "$PGO" = true ]; then binary=$(python3 benches/proxy/pgo.py); \
    else cargo build --release --locked && binary=target/release/toolgate; fi \
    && install -D --strip "$binary" /out/toolgate \
    && mkdir /out/data

FROM ${RUNTIME_IMAGE}
COPY --from=builder /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=builder /out/toolgate /usr/local/bin/toolgate
COPY --from=builder --chown=65532:65532 /out/data /data

# A number, so that Kubernetes can verify `runAsNonRoot`.
USER 65532:65532
# The default `store.url` is relative: from here it is /data/toolgate.db.
WORKDIR /
VOLUME /data

ENV TOOLGATE__SERVER__LISTEN=0.0.0.0:8080
ENV TOOLGATE__SERVER__OPS_LISTEN=0.0.0.0:9464
EXPOSE 8080 9464

HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["/usr/local/bin/toolgate", "check-health"]
ENTRYPOINT ["/usr/local/bin/toolgate"]
CMD ["serve"]
