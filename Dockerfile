# Each stage copies only the files that it needs, so a change to the source rebuilds the last layers alone.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS base
ENV PATH=/opt/bgfl/venv/bin:$PATH BGFL_CACHE_DIR=/opt/bgfl/tools PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/bgfl/venv
WORKDIR /src

FROM base AS requirements
COPY pyproject.toml .
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    > requirements.txt

FROM base AS tools
RUN pip install filelock platformdirs py-rattler
COPY bgfl/protocol/errors.py bgfl/protocol/
COPY bgfl/services/conda.py bgfl/services/tools.py bgfl/services/
RUN PYTHONPATH=/src python -c "from bgfl.services.tools import find; find('ipfs'); find('anvil')" \
    && rm -r /opt/bgfl/tools/downloads /opt/bgfl/tools/node-*

FROM base AS wheel
RUN pip install hatchling
COPY . .
RUN hatchling build --target wheel

FROM base AS dependencies
# PyPI's torch brings gigabytes of CUDA. Take a wheel that the base image offers, or else PyTorch's own CPU build.
COPY constraints.txt .
RUN pip install --no-deps --no-index --constraint constraints.txt torch \
    || (pip install uv && uv pip install --no-cache --compile-bytecode --python /opt/bgfl/venv --torch-backend cpu \
        --no-deps --constraint constraints.txt torch && pip uninstall --yes uv)
COPY --from=requirements /src/requirements.txt .
RUN pip install --constraint constraints.txt --requirement requirements.txt

FROM dependencies
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --home-dir /data --no-create-home bgfl \
    && install -d -o bgfl -g bgfl -m 700 /data /parts/chain /parts/publisher /parts/site-1 /parts/site-2 /parts/site-3
COPY --from=tools /opt/bgfl/tools /opt/bgfl/tools
COPY --from=wheel /src/dist .
RUN pip install --no-deps ./*.whl
USER 10001:10001
WORKDIR /data
ENV BGFL_HOME=/data
ENTRYPOINT ["bgfl"]
