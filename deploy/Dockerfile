# One target for each service, and one for alerts. From the project's top folder:
#   docker build -f deploy/Dockerfile --target tracker -t whowhere-tracker .
FROM python:3.12-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY pyproject.toml README.md ./
COPY clients clients
COPY services services
RUN python -m venv /app

# The only step that reaches the model hub. Running containers need no internet.
FROM build AS models
RUN /app/bin/pip install ".[detector,identity,models]"
RUN mkdir -p /models/detector /models/identity \
    && WHOWHERE_MODELS=/models/detector /app/bin/whowhere models fetch detector \
    && WHOWHERE_MODELS=/models/identity /app/bin/whowhere models fetch identity \
    && chmod -R a+rX /models

FROM build AS build-gateway
RUN /app/bin/pip install ".[gateway]"

FROM build AS build-tracker
RUN /app/bin/pip install ".[tracker]"

FROM build AS build-detector
RUN /app/bin/pip install ".[detector]"

FROM build AS build-identity
RUN /app/bin/pip install ".[identity]"

FROM build AS build-alerts
RUN /app/bin/pip install ".[alerts]"

FROM python:3.12-slim AS service
# glibc reads the MALLOC settings only as a process starts.
ENV PATH=/app/bin:$PATH WHOWHERE_MODELS=/models MALLOC_TOP_PAD_=16777216 MALLOC_ARENA_MAX=2
RUN mkdir --mode 1777 /data
WORKDIR /data
USER 65532:65532
ENTRYPOINT ["whowhere"]

FROM service AS gateway
COPY --from=build-gateway /app /app
CMD ["serve", "gateway"]

FROM service AS tracker
COPY --from=build-tracker /app /app
CMD ["serve", "tracker"]

FROM service AS detector
COPY --from=build-detector /app /app
COPY --from=models /models/detector /models
CMD ["serve", "detector"]

FROM service AS identity
COPY --from=build-identity /app /app
COPY --from=models /models/identity /models
CMD ["serve", "identity"]

FROM service AS alerts
COPY --from=build-alerts /app /app
CMD ["alerts", "--help"]
