# Sourced by the other scripts here. `set_up EXTRA...` makes .venv and sets $python; `run_ranks`
# passes its arguments to the mpirun that matches the library mpi4py will load.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
python=$venv/bin/python

fail() {
  echo "ecsago-islands: error: $*" >&2
  exit 1
}

base_python() {
  local name
  for name in ${PYTHON:-python3 python python3.14 python3.13 python3.12 python3.11}; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  fail "Python 3.11 or newer is needed; put it on PATH or name it in PYTHON"
}

# The first mpirun on PATH that is not .venv's own.
site_mpirun() {
  local found
  while IFS= read -r found; do
    if ! [ "$found" -ef "$venv/bin/mpirun" ]; then
      echo "$found"
      return
    fi
  done < <(type -aP mpirun)
}

# The extra that fits the driver and every card, or nothing where there is no GPU.
# CUDA 13 cannot compile for compute capability below 7.5, such as a V100's.
cuda_extra() {
  nvidia-smi -L 2>/dev/null | grep '^GPU' >/dev/null || return 0
  local major oldest
  major=$(nvidia-smi | sed -n 's/.*CUDA[A-Za-z ]*Version *: *\([0-9]*\).*/\1/p') || true
  oldest=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    sed -n 's/^\([0-9]*\)\.\([0-9]\).*/\1\2/p' | sort -n | sed -n 1p) || true
  if [ "${major:-12}" -ge 13 ] && [ "${oldest:-0}" -ge 75 ]; then echo cuda13; else echo cuda12; fi
}

# The names of .venv's packages that start with the argument.
packages() {
  local path
  for path in "$venv"/lib/python*/site-packages/"$1"*.dist-info; do
    [ ! -e "$path" ] || basename "${path%-*.dist-info}"
  done
}

# Whether .venv has one CuPy, which will do where the given extra fits. That for CUDA 12 always
# does, so a .venv that hosts with different cards share is not changed back and forth.
has_fitting_cupy() {
  local builds
  builds=$(packages cupy)
  [ "$builds" = "cupy_$1x" ] || [ "$builds" = cupy_cuda12x ] || [ "$builds" = cupy ]
}

# Two builds of CuPy, or the libraries of two CUDA versions, break each other.
remove_cuda() {
  local names=''
  if [ -n "$(packages cupy)" ] || [ -e "$venv/.has-nvrtc" ]; then
    names=$(packages cupy && packages cuda_ && packages nvidia_)
  fi
  rm -f "$venv"/.has-cuda* "$venv/.has-nvrtc"
  [ -n "$names" ] || return 0
  echo "Removing CUDA packages that do not fit this host:" $names >&2
  "$python" -m pip uninstall --quiet --yes $names >&2 || fail "pip could not remove them"
}

set_up() {
  local extras=("$@") base cuda extra stamp missing=()
  if ! "$python" -m pip --version >/dev/null 2>&1; then
    base=$(base_python) || exit
    echo "Creating $venv" >&2
    "$base" -m venv --clear "$venv" >&2 ||
      fail "could not create $venv (on Debian and Ubuntu, install python3-venv)"
  fi
  [ -n "$(site_mpirun)" ] || extras+=(mpich)
  cuda=$(cuda_extra)
  if [ -n "$cuda" ] && ! has_fitting_cupy "$cuda"; then
    remove_cuda
    extras+=("$cuda")
  fi

  # Each finished extra leaves a stamp, which a moved checkout or a new pyproject.toml outdates.
  stamp="$root $(cksum <"$root/pyproject.toml")"
  for extra in base ${extras[@]+"${extras[@]}"}; do
    [ "$(cat "$venv/.has-$extra" 2>/dev/null)" = "$stamp" ] || missing+=("$extra")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  local wanted=${extras[*]+"[${extras[*]}]"}
  echo "Installing ecsago-islands${wanted// /,}" >&2
  (cd "$root" && "$python" -m pip install --quiet --editable ".${wanted// /,}" >&2) ||
    fail "pip could not install the dependencies"
  for extra in "${missing[@]}"; do echo "$stamp" >"$venv/.has-$extra"; done
}

find_mpirun() {
  # The wheel's library hides a site MPI that appears later, so its own launcher goes with it.
  if [ -x "$venv/bin/mpirun" ] && [ -z "${MPI4PY_LIBMPI:-}" ]; then
    mpirun=("$venv/bin/mpirun")
  else
    mpirun=("$(site_mpirun)")
    [ -n "${mpirun[0]}" ] || fail "MPI4PY_LIBMPI is set, but that MPI's mpirun is not on PATH"
  fi
  case $("${mpirun[0]}" --version 2>&1) in
  *"Open MPI"* | *OpenRTE*)
    # Unbound, so that a rank's threads can use its share of the cores.
    mpirun+=(--oversubscribe --bind-to none)
    [ "$(id -u)" -ne 0 ] || mpirun+=(--allow-run-as-root)
    # Otherwise Open MPI follows our one-line errors with a banner of its own.
    export OMPI_MCA_orte_execute_quiet=1
    # It passes other hosts only the variables that it is told to.
    local name
    for name in $(compgen -e | grep -E '^(LD_LIBRARY_PATH$|MPI4PY_|NUMBA_|CUPY_|OMP_)'); do
      mpirun+=(-x "$name")
    done
    ;;
  esac
}

run_ranks() {
  find_mpirun
  # The ranks write to a pipe, so tell them when there is a terminal behind it.
  if [ -t 2 ]; then export TTY_COMPATIBLE=${TTY_COMPATIBLE:-1}; fi
  exec "${mpirun[@]}" "$@"
}
