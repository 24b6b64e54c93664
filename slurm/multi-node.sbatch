#!/usr/bin/env bash
# Several nodes, with a GPU per task: sbatch slurm/multi-node.sbatch INPUT [options]
# Five minutes before its time limit the job checkpoints and requeues itself. See docs/large-data.md.
#SBATCH --job-name=ecsago
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
: "${1:?name the input after the script}"

python=${PYTHON:-python}
# The site's own MPI plugin stays if it joins the tasks into one job.
joined='import os, sys; from mpi4py import MPI
sys.exit(MPI.COMM_WORLD.size != int(os.environ["SLURM_NTASKS"]))'
if [ -z "${SLURM_MPI_TYPE:-}" ] &&
  ! timeout 120 srun --kill-on-bad-exit "$python" -c "$joined" >/dev/null 2>&1; then
  vendor='from mpi4py import MPI; print(MPI.get_vendor()[0])'
  library=$(MPI4PY_RC_INITIALIZE=0 "$python" -c "$vendor")
  export SLURM_MPI_TYPE=pmi2
  [ "$library" != "Open MPI" ] || SLURM_MPI_TYPE=pmix
  echo "The default MPI plugin did not join the tasks: using $SLURM_MPI_TYPE" >&2
fi
checkpoint=ecsago-$SLURM_JOB_ID.checkpoint.h5

# SIGTERM is a cancellation or a pre-emption, after which requeueing is Slurm's decision.
ending='' status=0
trap 'ending=yes' TERM
trap : USR1
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait=60 \
  "$python" -m ecsago_islands --checkpoint "$checkpoint" --resume "$@" || status=$?

if [ "$status" -eq 75 ] && [ -z "$ending" ]; then
  if [[ $(scontrol show job "$SLURM_JOB_ID") == *PreemptTime=[0-9]* ]]; then
    # In a grace time only the tasks get SIGTERM. A job that left now would count as failed.
    echo "Pre-empted: waiting for Slurm to requeue or cancel the job" >&2
    while [ -z "$ending" ]; do sleep 1 || true; done
  elif [ -z "$ending" ] && [ "${SLURM_RESTART_COUNT:-0}" -lt "${MOST_REQUEUES:-20}" ]; then
    scontrol requeue "$SLURM_JOB_ID"
  fi
fi
exit "$status"
