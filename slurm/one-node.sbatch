#!/usr/bin/env bash
# One node with four GPUs: sbatch slurm/one-node.sbatch INPUT [options]
# Five minutes before its time limit the job checkpoints and requeues itself. See docs/slurm.md.
#SBATCH --job-name=ecsago
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
: "${1:?name the input after the script}"

python=${PYTHON:-python}
library=$(MPI4PY_RC_INITIALIZE=0 "$python" -c 'from mpi4py import MPI; print(MPI.get_vendor()[0])')
if [ "$library" = "Open MPI" ]; then plugin=pmix; else plugin=pmi2; fi
checkpoint=ecsago-$SLURM_JOB_ID.checkpoint.h5

# SIGTERM is a cancellation or a pre-emption, after which requeueing is Slurm's decision.
requeues=${MOST_REQUEUES:-20} status=0
trap 'requeues=0' TERM
trap : USR1
srun --mpi="${SLURM_MPI_TYPE:-$plugin}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait=60 \
  "$python" -m ecsago_islands --checkpoint "$checkpoint" --resume "$@" || status=$?

if [ "$status" -eq 75 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt "$requeues" ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
