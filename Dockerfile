FROM rust:1.100-slim-trixie AS rust
FROM node:26-trixie-slim AS node


FROM python:3.15-slim-trixie AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 10001 thawrec


# orjson (Rust) and lz4 (C) have no Python 3.15 wheels, so pip builds them from source.
FROM base AS compilers
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV PATH=/usr/local/cargo/bin:$PATH RUSTUP_HOME=/usr/local/rustup


FROM compilers AS tests
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        chromium libatomic1 make maven openjdk-25-jre-headless openssl redis-server \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner thawrec /src
COPY --from=node /usr/local /opt/node
ENV PATH=/opt/node/bin:$PATH
USER thawrec
WORKDIR /src
COPY --chown=thawrec . .
RUN make setup
CMD ["make", "test"]


FROM compilers AS build
RUN python -m venv /opt/thawrec
COPY requirements/run.txt /tmp/
RUN /opt/thawrec/bin/pip install --no-deps --requirement /tmp/run.txt
COPY . /src
# Only dev.txt pins the dependencies of the extra.
RUN /opt/thawrec/bin/pip install --constraint /src/requirements/dev.txt '/src[registry]'


FROM base AS service
COPY --from=build /opt/thawrec /opt/thawrec
# A new volume inherits the owner of the directory that it is mounted on.
RUN install --directory --owner thawrec /var/lib/thawrec /var/cache/thawrec
# numba's cache is keyed by CPU model, so kernels compiled for the build machine would be recompiled on any other.
# "generic" runs everywhere. If every machine supports AVX2, build with NUMBA_CPU_NAME=x86-64-v3.
ARG NUMBA_CPU_NAME=generic
ENV PATH=/opt/thawrec/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/thawrec \
    NUMBA_CPU_NAME=$NUMBA_CPU_NAME \
    NUMBA_CPU_FEATURES=""
USER 10001
WORKDIR /home/thawrec
RUN python -m thawrec.consumers.runtime.precompile
ENTRYPOINT ["thawrec"]
CMD ["--help"]
