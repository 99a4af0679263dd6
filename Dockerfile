ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY requirements.lock ./
RUN python3 -m venv /opt/gputracker && /opt/gputracker/bin/pip install --no-cache-dir -r requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY operator operator
RUN /opt/gputracker/bin/pip install --no-cache-dir --no-deps . && /opt/gputracker/bin/pip uninstall --yes pip

FROM ${BASE_IMAGE}
# The base has no bytecode for the standard library, and a read-only root keeps none.
# Without this the agent would compile part of it at every scrape.
RUN python3 -m compileall -q -x '/(test|idlelib|lib2to3|tkinter|site-packages)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/gputracker /opt/gputracker
# glibc would keep memory that Python has given back: in an arena for each thread, and after each large reply.
ENV PATH=/opt/gputracker/bin:$PATH MALLOC_ARENA_MAX=2 MALLOC_MMAP_THRESHOLD_=131072
USER 65532:65532
ENTRYPOINT ["gputracker"]
CMD ["run"]
