# From the top of the checkout: docker build --file deploy/Dockerfile --tag downpour:0.4.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --release --bin downpour && install --strip target/release/downpour /downpour

FROM debian:bookworm-slim
# docs/install.md says what these are for, but for tini: it collects the processes that multilang components leave behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libgssapi-krb5-2 python3 tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/downpour downpour
COPY --from=build /downpour /usr/local/bin/downpour
USER 10001:10001
WORKDIR /var/lib/downpour
ENV DOWNPOUR_DATA=/var/lib/downpour/data
VOLUME /var/lib/downpour
EXPOSE 8080
ENTRYPOINT ["tini", "--", "downpour"]
CMD ["server", "--listen", "0.0.0.0:8080"]
