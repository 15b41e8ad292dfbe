# shellcheck shell=bash
# How each peer is started. Only benchmarks/sandbox.py may run these: outside it, Flower and Ray call out.

export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
export MALLOC_TRIM_THRESHOLD_=$((16 << 20)) MALLOC_MMAP_THRESHOLD_=$((4 << 20)) # as in the nodes of bgfl run
export FLWR_SUPEREXEC_TASK_POLL_INTERVAL=0.1 # by default a second

wait_for_port() {
    until (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; do sleep 0.05; done
}

connect_flower() {
    mkdir .flwr
    printf '[superlink]\ndefault = "bench"\n[superlink.bench]\naddress = "%s"\ninsecure = true\n' "$1" >.flwr/config.toml
}

pytorch() {
    python -m one_process
}

# An actor for each core, where the default is one for every two, and no database on disk.
flower_simulation() {
    connect_flower :local-in-memory:
    flwr run "${1:-$PEERS}" --stream --federation-config \
        "num-supernodes=$NODES client-resources-num-cpus=1 init-args-num-cpus=$(OMP_NUM_THREADS='' nproc)"
}

flower_secagg() {
    cp -r "$PEERS" app
    sed -i s/flower_app/flower_secagg/ app/pyproject.toml
    flower_simulation ./app
}

flower_deployment() {
    connect_flower 127.0.0.1:8000
    flower-superlink --insecure --host 127.0.0.1 --port 8000 &
    wait_for_port 8000
    for ((node = 0; node < NODES; node++)); do
        flower-supernode --insecure --superlink 127.0.0.1:8000 --host 127.0.0.1 --port $((9100 + node)) \
            --node-config "partition-id=$node" &
    done
    flwr run "$PEERS" --stream
}

flower_grpc() {
    python -m flower_grpc
}

nvflare_simulator() {
    python -m nvflare_job
}
