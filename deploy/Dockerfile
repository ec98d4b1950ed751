# From the repository's root: docker build -f deploy/Dockerfile -t nearwise .
FROM python:3.14-slim-bookworm AS build
COPY pyproject.toml constraints.txt README.md /src/
COPY client/src /src/client/src
COPY server/src /src/server/src
RUN python -m venv /opt/nearwise
RUN /opt/nearwise/bin/pip install --no-cache-dir --no-compile \
    --constraint /src/constraints.txt "/src[geo,postgres]"
# Python's bytecode is tied to the sources' times, and image layers round those to seconds.
RUN find /opt/nearwise -name "*.py" -exec touch -d 2020-01-01 {} +
RUN /opt/nearwise/bin/python -m compileall -q -j 0 /opt/nearwise/lib
# Kernels for the builder's own processor would be compiled again on any other.
ENV NUMBA_CPU_NAME=generic
RUN NEARWISE_CACHE_DIR=/var/cache/nearwise /opt/nearwise/bin/python -m nearwise_server.precompile
RUN chmod -R a+rX /opt/nearwise /var/cache/nearwise

FROM python:3.14-slim-bookworm
RUN useradd --uid 10001 --no-create-home nearwise \
    && install -d -o nearwise /var/lib/nearwise /var/cache/nearwise/indexes
COPY --from=build /opt/nearwise /opt/nearwise
COPY --from=build /var/cache/nearwise/kernels /var/cache/nearwise/kernels
ENV PATH=/opt/nearwise/bin:$PATH \
    NUMBA_CPU_NAME=generic \
    NEARWISE_CACHE_DIR=/var/cache/nearwise \
    NEARWISE_LISTEN=0.0.0.0:50051 \
    NEARWISE_METRICS=0.0.0.0:9464
USER 10001
EXPOSE 50051 9464
ENTRYPOINT ["nearwise"]
CMD ["serve", "--store", "/var/lib/nearwise"]
