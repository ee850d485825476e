# Any image with Rust 1.95 and a C compiler will do. It builds for its own architecture: amd64 or arm64.
ARG BUILDER=rust:1.95-slim-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock .cargo/static.toml ./
# Cargo reads the manifest of every workspace member, even one that it does not build.
COPY tests/support/Cargo.toml tests/support/
COPY src src
# `probe inject` has the components built in.
COPY deploy/kustomize deploy/kustomize
RUN cargo build --release --locked --config static.toml && cp target/*/release/probe /probe

FROM scratch
LABEL org.opencontainers.image.title="operator-probe" \
      org.opencontainers.image.description="A health sidecar for Kubernetes operators" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /probe /probe
# Any UID works, and nothing is written to disk.
USER 65532:65532
EXPOSE 8086
ENTRYPOINT ["/probe"]
CMD ["serve"]
