# Both stages use the same Debian release, because the binary links to its glibc.
ARG DEBIAN=trixie

# This image has what librdkafka, OpenSSL and SQLite need to compile: C and C++, make and perl.
FROM rust:1.95-${DEBIAN} AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --locked --release --bin rioni \
    && install --strip target/release/rioni /rioni

# Those libraries are linked in. What is left is glibc, libgcc and the certificate authorities.
FROM debian:${DEBIAN}-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 rioni \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /var/lib/rioni rioni \
    && install -d -o 10001 -g 10001 /var/lib/rioni
COPY --from=build /rioni /usr/local/bin/rioni
COPY LICENSE /usr/share/doc/rioni/LICENSE

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/rioni
# On this address Rioni does not start until it is given an authentication mode.
ENV RIONI_LISTEN=0.0.0.0:8080 \
    RIONI_DATA_DIR=/var/lib/rioni/data
EXPOSE 8080
ENTRYPOINT ["rioni"]
CMD ["serve"]
