FROM python:3.13-slim AS build
# As in: docker build --build-arg EXTRAS=postgres,snowflake,kafka .
ARG EXTRAS=postgres
WORKDIR /src
COPY . .
RUN python -m venv /opt/sentinel \
 && /opt/sentinel/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home sentinel && install -d -o sentinel /project
COPY --from=build /opt/sentinel /opt/sentinel
ENV PATH=/opt/sentinel/bin:$PATH PYTHONUNBUFFERED=1 DO_NOT_TRACK=1 GX_ANALYTICS_ENABLED=false
USER 10001
WORKDIR /project
EXPOSE 5000
# No proxy: one that is set for reaching PagerDuty or Slack cannot reach this container's loopback.
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
  CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:5000/healthz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["lineage-sentinel"]
# Mount a project at /project. On this address `serve` starts only if the project has `tokens`.
CMD ["serve", "--host", "0.0.0.0", "--port", "5000"]
