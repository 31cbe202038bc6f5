# docker build -t braingrade:0.2.0 .
# docker build -t braingrade:0.2.0-cuda --build-arg COMPUTE=cuda .
ARG BASE_IMAGE=debian:12.11-slim

FROM ${BASE_IMAGE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
# cpu or cuda. PyPI's torch brings its own CUDA libraries, so the host needs only a driver.
ARG COMPUTE=cpu
ARG TORCH_CPU_INDEX=https://download.pytorch.org/whl/cpu
# For sites that install from a mirror.
ARG PIP_INDEX_URL=https://pypi.org/simple
ARG PIP_FIND_LINKS
ARG PIP_CERT
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && python3 -m venv /opt/braingrade
COPY . /source
RUN case "${COMPUTE}" in \
        cpu) export PIP_EXTRA_INDEX_URL="${TORCH_CPU_INDEX}" ;; \
        cuda) ;; \
        *) echo "COMPUTE must be cpu or cuda" >&2; exit 1 ;; \
    esac \
    && /opt/braingrade/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python
COPY --from=build /opt/braingrade /opt/braingrade
RUN useradd --uid 1000 --create-home braingrade
USER braingrade
ENV PATH=/opt/braingrade/bin:$PATH LANG=C.UTF-8 PYTHONNOUSERSITE=1
LABEL org.opencontainers.image.title="braingrade" \
      org.opencontainers.image.description="Finds the signature of Alzheimer's disease in T1-weighted MRI. For research use only."
# -I shuts out PYTHONPATH, the user's packages and the current folder, all of which can be the host's.
ENTRYPOINT ["/opt/braingrade/bin/python", "-I", "/opt/braingrade/bin/braingrade"]
