# From the repository's root: docker build -f deploy/Dockerfile -t geoweed .
FROM python:3.15-slim

# rasterio's wheels expect the system's XML parser.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists/*

# Build with --build-arg EXTRAS="[fewshot]" for workflows that name species by embeddings.
ARG EXTRAS=""
COPY pyproject.toml README.md /src/
COPY catalogs/species.csv /src/catalogs/
COPY geoweed /src/geoweed
RUN pip install --no-cache-dir "/src${EXTRAS}" && rm -rf /src && useradd --uid 10001 --no-create-home geoweed

# All that is written goes under /tmp, so the root filesystem can be read-only.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba DASK_TEMPORARY_DIRECTORY=/tmp PYTHONUNBUFFERED=1
# Workers keep freed memory for the next tile: see geoweed/allocator.py.
ENV MALLOC_ARENA_MAX=1 MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=1073741824
# Dask's profiler and its fast clock take time from the workers, and there is no dashboard to show them.
ENV DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL=500ms
USER 10001
WORKDIR /tmp
CMD ["geoweed", "--help"]
