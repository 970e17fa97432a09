FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
# The lock file also pins the development tools, so uv takes from it only what the gateway needs.
RUN pip install --no-cache-dir uv \
    && uv venv /opt/doorward \
    && uv pip install --python /opt/doorward --compile-bytecode --constraints requirements.lock \
        ".[documents,litellm,oso,otel]"

FROM python:3.12-slim
COPY --from=build /opt/doorward /opt/doorward
# For `doorward backup` and `doorward restore`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 doorward && install -d -o doorward -m 700 /data
USER 10001
ENV PATH=/opt/doorward/bin:$PATH DOORWARD_DATA_DIR=/data DOORWARD_POLICY_DIR=/policy HF_HOME=/data/models
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
CMD ["doorward", "serve", "--host", "0.0.0.0"]
