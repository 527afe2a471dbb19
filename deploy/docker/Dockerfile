# From the repository's root: docker build -f deploy/docker/Dockerfile -t broadcast-monitor .
FROM python:3.14-slim-trixie

# ffmpeg reads SRT and RIST, and ALSA needs its data files. KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ffmpeg libasound2-data wget \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=reports
ARG ALSO=""
COPY pyproject.toml README.md /src/
COPY monitor /src/monitor
RUN pip install --no-cache-dir "/src[${EXTRAS}]" ${ALSO:+"$ALSO"} \
    && useradd --uid 1000 --create-home --home-dir /var/lib/monitor --groups video,audio monitor

USER 1000
ENV NUMBA_CACHE_DIR=/var/lib/monitor/.cache/numba
VOLUME /var/lib/monitor
ENTRYPOINT ["monitor"]
CMD ["run", "-c", "/etc/monitor/monitor.yaml"]
