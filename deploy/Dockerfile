# From the root of the repository: docker build -f deploy/Dockerfile -t tamis:0.1.0 .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked \
    && deploy/rootfs.sh /rootfs target/release/tamis \
    && strip /rootfs/usr/bin/tamis \
    && cp LICENSE /rootfs/

FROM scratch
COPY --from=build /rootfs /
ENV PATH=/usr/bin TAMIS_STORE=/data TAMIS_CACHE_DIR=/cache
USER 65532:65532
EXPOSE 7400 7401 9464
ENTRYPOINT ["tamis"]
CMD ["--help"]
