# Each stage copies only the files that it needs, so a change to the source rebuilds the last layers alone.
ARG BASE_IMAGE=python:3.14-slim-trixie

FROM ${BASE_IMAGE} AS base
# The containers' file system is read-only, so bytecode is compiled now.
ENV UV_NO_CACHE=1 UV_SYSTEM_CERTS=1 UV_COMPILE_BYTECODE=1
RUN pip install --no-cache-dir --disable-pip-version-check --root-user-action ignore uv \
    && uv venv --python python3 /opt/bgfl/venv
ENV VIRTUAL_ENV=/opt/bgfl/venv PATH=/opt/bgfl/venv/bin:$PATH BGFL_CACHE_DIR=/opt/bgfl/tools
WORKDIR /src

FROM base AS requirements
COPY pyproject.toml .
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    > requirements.txt && grep -E '^torch([^a-z0-9_-]|$)' requirements.txt > torch.txt

FROM base AS tools
RUN uv pip install filelock platformdirs py-rattler
COPY bgfl/protocol/errors.py bgfl/protocol/
COPY bgfl/services/conda.py bgfl/services/tools.py bgfl/services/
RUN PYTHONPATH=/src python -c "from bgfl.services.tools import find; find('ipfs'); find('anvil')" \
    && rm -r /opt/bgfl/tools/downloads /opt/bgfl/tools/node-*

FROM base AS wheel
COPY . .
RUN uv build --wheel

FROM base
# PyPI's torch brings gigabytes of CUDA; `cpu` takes PyTorch's own CPU build instead.
ARG UV_TORCH_BACKEND
COPY --from=requirements /src/torch.txt .
RUN uv pip install --requirements torch.txt
COPY --from=requirements /src/requirements.txt .
RUN uv pip install --requirements requirements.txt
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --home-dir /data --no-create-home bgfl \
    && install -d -o bgfl -g bgfl -m 700 /data /parts/chain /parts/publisher /parts/site-1 /parts/site-2 /parts/site-3
COPY --from=tools /opt/bgfl/tools /opt/bgfl/tools
COPY --from=wheel /src/dist/*.whl .
RUN uv pip install --no-deps ./*.whl
USER 10001:10001
WORKDIR /data
ENV BGFL_HOME=/data
ENTRYPOINT ["bgfl"]
