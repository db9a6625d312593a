#!/usr/bin/env bash
# Run `mmossar ARGS` on RANKS ranks of this machine, after one check that names any fault once.
# For several machines, run it on each with NNODES, NODE_RANK, MASTER_ADDR and PORT set.
set -euo pipefail
ranks=$1
shift
python=${PYTHON:-python}

if [[ ${NNODES:-1} == 1 ]]; then
    place=(--standalone --local-addr 127.0.0.1)
    "$python" -m mmossar "$@" --check "$ranks"
else # A machine that failed a check here would leave the others waiting for it.
    place=(--nnodes "$NNODES" --node-rank "${NODE_RANK:?}")
    place+=(--master-addr "${MASTER_ADDR:?}" --master-port "${PORT:-29500}")
fi

cores=$(getconf _NPROCESSORS_ONLN)
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((cores > ranks ? cores / ranks : 1))}
exec "$python" "$(dirname "$0")/torchrun.py" "${place[@]}" --nproc-per-node "$ranks" \
    -m mmossar "$@" --launcher pytorch
