#!/bin/bash
# Runs a study in a Slurm allocation, and goes on after pre-emption or the time limit. With raydebias installed:
#   sbatch cluster/slurm.sh hans_sweep --out runs/hans_sweep
# The words after the script are the study's. Give sbatch your own --nodes, --partition and so on before it.
#SBATCH --job-name=raydebias
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --mem=48G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -euo pipefail

# On one node the study starts its own Ray, on loopback.
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
  # Others share this network, so the cluster gets a token of its own. Slurm ends Ray with the job.
  RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
  port=$((20000 + SLURM_JOB_ID % 10000))
  export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_ADDRESS=$SLURMD_NODENAME:$port
  export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
  share=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --disable-usage-stats)
  ray start --head --port="$port" --include-dashboard=false "${share[@]}"
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" \
    ray start --address="$RAY_ADDRESS" --block "${share[@]}" &
  timeout 600 python -c '
import os, time, ray
ray.init(os.environ["RAY_ADDRESS"])
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)'
fi

python -m raydebias.study "$@" &
study=$!
# Slurm requeues a pre-empted job by itself, but not one that reaches its time limit.
trap 'kill -TERM "$study"; wait "$study" || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait "$study"
