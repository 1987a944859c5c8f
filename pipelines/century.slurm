#!/usr/bin/env bash
# A hundred years in a queue with a time limit. Submit from the checkout: sbatch pipelines/century.slurm
#SBATCH --job-name=climop-century
#SBATCH --time=02:00:00
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

scripts/climop rollout --model "${MODEL:-starter}" --days 36525 --mean monthly --out century.zarr &
run=$!
# Near the limit, stop at a clean restart and queue again. The same command continues the run.
trap 'kill -TERM "$run"; wait "$run"; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait "$run"
