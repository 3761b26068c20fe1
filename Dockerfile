# Targets: api (no TensorFlow), worker (CPU) and gpu-worker.

FROM python:3.11-slim-bookworm AS source
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/stepsmith UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY library library
COPY shared shared
COPY api api
COPY worker worker
COPY cli cli
COPY migrations migrations
COPY examples examples

FROM source AS api-packages
RUN uv sync --frozen --no-editable --no-default-groups --extra postgres --extra s3 --no-install-package tensorflow

FROM source AS worker-packages
RUN uv sync --frozen --no-editable --no-default-groups --extra postgres --extra s3

FROM source AS gpu-worker-packages
RUN uv sync --frozen --no-editable --no-default-groups --extra postgres --extra s3 --extra gpu

FROM python:3.11-slim-bookworm AS runtime
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home stepsmith && install -d -o stepsmith -m 700 /data/files /data/datasets /data/backbones
ENV PATH=/opt/stepsmith/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/stepsmith

FROM runtime AS api
COPY --from=api-packages /opt/stepsmith /opt/stepsmith
EXPOSE 8000
CMD ["stepsmith", "api", "--host", "0.0.0.0"]

FROM runtime AS gpu-worker
COPY --from=gpu-worker-packages /opt/stepsmith /opt/stepsmith
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["stepsmith", "worker", "--cpu-slots", "0"]

FROM runtime AS worker
COPY --from=worker-packages /opt/stepsmith /opt/stepsmith
CMD ["stepsmith", "worker", "--gpus", "none"]
