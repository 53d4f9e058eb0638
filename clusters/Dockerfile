# The image for kuberay.yaml. From the root of the checkout:
#   docker build -f clusters/Dockerfile --build-arg REVISION=$(git rev-parse HEAD) -t IMAGE:TAG .
# DeepSpeed asks nvcc for its version on a GPU node, hence the devel image.
FROM nvidia/cuda:13.0.2-devel-ubuntu24.04

# KubeRay's health probes use wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-dev python3-venv wget \
    && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/vcl-env
ENV PATH=/opt/vcl-env/bin:$PATH

WORKDIR /opt/vcl
COPY pyproject.toml constraints.txt README.md ./
COPY launch launch
COPY sweeps sweeps
COPY vcl vcl
RUN pip install --no-cache-dir -c constraints.txt -e '.[cluster,s3,gcs,transformers]'

ARG REVISION
# The second hides the GPUs from a step that asks for none.
ENV VCL_REVISION=$REVISION RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=1 OMP_WAIT_POLICY=passive
