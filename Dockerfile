# docker build -t braingrade:0.4.0 .
# docker build -t braingrade:0.4.0-cuda --build-arg COMPUTE=cuda --build-arg CUDA_VERSION=12.6 .
# Debian 13 has Python 3.13, the last for which ANTsPy is built.
ARG BASE_IMAGE=debian:13-slim

FROM ${BASE_IMAGE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
# cpu or cuda. torch brings its own CUDA libraries, so the host needs only a driver.
ARG COMPUTE=cpu
ARG CUDA_VERSION=13.2
ARG TORCH_CPU_INDEX=https://download.pytorch.org/whl/cpu
ARG TORCH_CUDA_INDEX
# For sites that install from a mirror.
ARG PIP_INDEX_URL=https://pypi.org/simple
ARG PIP_FIND_LINKS
ARG PIP_CERT
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && python3 -m venv /opt/braingrade
COPY . /source
RUN case "${COMPUTE}" in \
        cpu) wanted=None index="${TORCH_CPU_INDEX}" ;; \
        cuda) wanted="${CUDA_VERSION}" \
            index="${TORCH_CUDA_INDEX-https://download.pytorch.org/whl/cu$(echo "${CUDA_VERSION}" | tr -d .)}" ;; \
        *) echo "COMPUTE must be cpu or cuda" >&2; exit 1 ;; \
    esac \
    && install="/opt/braingrade/bin/pip install --no-cache-dir --constraint /source/constraints.txt" \
    && ${install} --no-deps --index-url "${index:-${PIP_INDEX_URL}}" torch \
    && ${install} /source \
    && /opt/braingrade/bin/python -c "import torch; assert str(torch.version.cuda) == '${wanted}', torch.__version__"
# -I shuts out PYTHONPATH, the user's packages and the current folder, all of which can be the host's.
RUN sed -i '1s|.*|#!/opt/braingrade/bin/python -I|' /opt/braingrade/bin/braingrade

FROM python
COPY --from=build /opt/braingrade /opt/braingrade
# A login shell, which launchers use, resets PATH.
RUN ln -s /opt/braingrade/bin/braingrade /usr/local/bin/braingrade
# Started as root, the command goes on as the owner of the output folder.
ENV PATH=/opt/braingrade/bin:$PATH LANG=C.UTF-8 PYTHONNOUSERSITE=1 BRAINGRADE_RUN_AS_OWNER=1
LABEL org.opencontainers.image.title="braingrade" \
      org.opencontainers.image.description="Finds the signature of Alzheimer's disease in T1-weighted MRI. For research use only."
ENTRYPOINT ["braingrade"]
