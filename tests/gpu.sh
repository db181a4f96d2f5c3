#!/usr/bin/env bash
# Checks, builds, tests and times the GPU backend on a host with an NVIDIA GPU.
#
#   tests/gpu.sh [STAGE...] [--results FOLDER] [--simulated] [-D...]
#
# The stages are check, build, test, jobs, pairs, bench and sanitize. With none named it goes through
# them in that order, and ends within 9 minutes; a stage that is named has that long to itself. One
# that fails doesn't stop the later ones. Each writes STAGE.log as it goes, and a line of
# summary.txt, in the results folder. --simulated rehearses them with the simulated device, and with
# PyTorch on the CPU. Other options go to CMake. On a host with no network, first run
# tests/gpu_pack.sh elsewhere.
set -uo pipefail
# shellcheck source=cmake/setup.sh
source "$(dirname "$0")/../cmake/setup.sh"

all_stages=(check build test jobs pairs bench sanitize)
seconds_in_all=530  # A stage that has to be killed takes 5 more.
# These stages must pass. Each is cut off in time to leave some to the next.
declare -A seconds_for=([check]=40 [build]=270 [test]=90)
seconds_for_a_test=40
folder=$root/build-gpu
archive=$root/build-pack/pack.tar.gz
pack=$folder/pack
results=$folder/results
simulated=false
mpiexec=mpiexec
options=(-DDNMF_BUILD_TESTS=ON -DDNMF_WERROR=OFF -DDNMF_INSTALL=OFF -DDNMF_WITH_FORTRAN=OFF)

# The compute capability of each GPU, one a line.
capabilities() {
  nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -E '^[0-9.]+$'
}

# The headers of other projects that the build includes, but for those of optional file formats.
needed_headers() {
  (cd "$root" && grep -rhoP '^#include <\K(?!dnmf/)[^>]+[.]h(pp)?(?=>)' include examples/cli \
    tests/cuda tests/support/*pp benchmarks/gpu.cu) |
    grep -vE '^(hdf5|lzf|matio|netcdf|zip|zlib|mpi-ext|catch2/)' | sort -u
}

# It is preprocessed, so all that it includes must be there too.
has_header() {
  local folders=("$pack/usr/include" "$pack/include/mpi" "${NCCL_ROOT:-/usr}/include")
  [[ -e $archive ]] || mapfile -t -O 3 folders < <(mpicxx -show | grep -oP '(^| )-I\K\S+')
  nvcc -std=c++20 -E -x c++ "${folders[@]/#/-I}" -DOMPI_SKIP_MPICXX -include "$1" /dev/null
}
can_build_python() {
  python3 -c 'import sysconfig, os, nanobind, narwhals, pandas, scipy, sklearn
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")'
}
has_new_compiler() { (($(g++ -dumpversion | cut -d . -f 1) >= 12)); }
has_blas() { [[ -e $pack/lib/libopenblas.so ]] || g++ -shared -o /dev/null -lblas; }
has_new_driver() {
  local driver toolkit
  driver=$(nvidia-smi | grep -oP 'CUDA Version: \K[0-9]+') || return
  toolkit=$(nvcc --version | grep -oP 'release \K[0-9]+') || return
  ((driver >= toolkit))
}

stage_check() {
  local status=0 header
  # needs WHAT COMMAND...
  needs() {
    if "${@:2}" >/dev/null 2>&1; then echo "found    $1"; else echo "MISSING  $1" && status=1; fi
  }
  if $simulated; then
    needs "PyTorch, for python3" python3 -c 'import torch'
  else
    nvidia-smi --query-gpu=name,memory.total,driver_version --format=csv,noheader 2>/dev/null
    needs "an NVIDIA GPU that nvidia-smi lists" capabilities
    needs "a driver for nvcc's version of CUDA" has_new_driver
    needs "compute-sanitizer, for the stage sanitize" command -v compute-sanitizer
    needs "PyTorch with CUDA, for python3" python3 -c 'import torch; torch.zeros(1).cuda()'
  fi
  needs "nvcc" command -v nvcc
  needs "Python's headers, nanobind and the package's needs, for the stage jobs" can_build_python
  needs "g++ 12 or later" has_new_compiler
  needs "CMake" command -v cmake
  needs "Ninja or make" command -v ninja make
  needs "MPI" "$mpiexec" -n 1 true
  needs "objcopy" command -v objcopy
  needs "BLAS" has_blas
  needs "Catch2" eval 'has_header catch2/catch.hpp || has_header catch2/catch_all.hpp'
  for header in $(needed_headers); do needs "<$header>" has_header "$header"; done
  return $status
}

# It builds all that it can, and a second run goes on from where the first stopped.
stage_build() {
  local capability keep_going=(-k) targets=("$programs")
  capability=$(capabilities | head -n 1)
  if can_build_python; then
    options+=(-DDNMF_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$(command -v python3)")
    targets+=(dnmf_python)
  fi
  configure "$folder" "${options[@]}" ${capability:+"-DCMAKE_CUDA_ARCHITECTURES=${capability/./}"} \
    "${cmake_arguments[@]}" || return
  if [[ -e $folder/build.ninja ]]; then keep_going+=(0); fi
  build "$folder" "${targets[@]}" -- "${keep_going[@]}"
}

# attempt NAME COMMAND...: runs a test under its time limit, and prints one line if it passes. A
# test that is skipped has failed.
attempt() {
  local output status=0 verdict=FAILED
  output=$(timeout --foreground -k 5 "$seconds_for_a_test" "${@:2}" 2>&1 </dev/null) || status=$?
  if ((status == 0)); then echo "passed  $1" && return; fi
  if ((status == 124 || status == 137)); then verdict="HUNG  "; fi
  printf '%s  %s\n%s\n' "$verdict" "$1" "$(tail -n 30 <<<"$output")"
  return 1
}

# each_case FILTER JOBS [LAUNCHER...]: runs each test case in a process of its own, so that one which
# hangs or crashes doesn't stop the rest.
each_case() {
  local names
  names=$("$tests" "$1" --list-test-names-only 2>/dev/null || true)  # Its status is their number.
  [[ -n $names ]] || names=$("$tests" "$1" --list-tests --verbosity quiet) || return  # Catch2 3
  export -f attempt
  export seconds_for_a_test
  # shellcheck disable=SC2016
  xargs -d '\n' -I {} -P "$2" bash -c 'attempt "$0" "$@" "${0//,/\\,}"' {} "${@:3}" "$tests" \
    <<<"$names"
}

stage_test() { each_case '~[.],[large]' $(($(nproc) / 2 + 1)); }

stage_jobs() {
  local sizes=()
  if $simulated; then sizes=(--shrink 2048 --peer cpu); fi
  PYTHONPATH=$folder/python python3 -u "$root/benchmarks/gpu_jobs.py" "${sizes[@]}"
}

# The tests on two processes, which are slow where those share a GPU.
stage_pairs() {
  local status=0
  attempt "The example" "$mpiexec" -n 2 "$example" || status=1
  seconds_for_a_test=$((4 * seconds_for_a_test)) attempt "The command" \
    bash "$root/tests/cuda/command.sh" "$folder/bin/dnmf" "$mpiexec" &
  each_case '~[.]' $(($(nproc) / 8 + 1)) "$mpiexec" -n 2 || status=1
  wait $! && return $status
}

stage_sanitize() {
  if $simulated; then
    say "The simulated device checks memory and barriers itself."
    "$tests" "[kernels]"
    return
  fi
  local status=0 tool
  for tool in memcheck racecheck synccheck; do
    say "compute-sanitizer, $tool"
    local only_ours=()  # cuBLAS's kernels would take most of the time.
    [[ $tool == memcheck ]] || only_ours=(--kernel-name kns=run_kernel)
    timeout --foreground -k 5 130 compute-sanitizer --tool $tool --error-exitcode 1 \
      --report-api-errors no "${only_ours[@]}" "$tests" "[kernels]" --durations yes || status=1
  done
  return $status
}

stage_bench() {
  local sizes=(--gpus "$(capabilities | wc -l)")
  if $simulated; then sizes=(--gpus 2 --shrink 1024 --peer cpu); fi
  python3 -u "$root/benchmarks/gpu.py" "$benchmark" --mpiexec "$mpiexec" "${sizes[@]}"
}

# Takes MPI, BLAS and the header libraries from the archive.
use_pack() {
  if [[ $archive -nt $pack/unpacked ]]; then
    rm -rf "$pack" && mkdir -p "$pack" && tar -xzf "$archive" -C "$pack" || exit
    touch "$pack/unpacked"
  fi
  mpiexec=$pack/usr/bin/orterun
  export PATH=$pack/usr/bin:$PATH LD_LIBRARY_PATH=$pack/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export OPAL_PREFIX=$pack/usr OPAL_LIBDIR=$pack/lib PMIX_PREFIX=$pack/usr
  export OMPI_MCA_mca_base_component_path=$pack/lib/openmpi
  export PMIX_MCA_mca_base_component_path=$pack/lib/pmix
  export OMPI_MCA_plm=isolated  # There is one host, so no ssh is needed.
  options+=("-DCMAKE_PREFIX_PATH=$pack;$pack/usr" -DBLA_VENDOR=OpenBLAS
    -DMPI_SKIP_COMPILER_WRAPPER=ON "-DMPI_CXX_HEADER_DIR=$pack/include/mpi" -DMPI_CXX_LIB_NAMES=mpi
    "-DMPI_mpi_LIBRARY=$pack/lib/libmpi.so" "-DMPIEXEC_EXECUTABLE=$mpiexec")
}

set_up() {
  export PATH=$PATH:/usr/local/cuda/bin OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_rmaps_base_oversubscribe=1
  if [[ -e $archive ]]; then use_pack; fi
  local from_pip
  if [[ -z ${NCCL_ROOT:-} ]] &&
    from_pip=$(python3 -c 'import nvidia.nccl as n; print(list(n.__path__)[0])' 2>/dev/null); then
    export NCCL_ROOT=$from_pip
  fi
  programs=dnmf_gpu_programs example=$folder/bin/example_several_gpus
  tests=$folder/bin/test_cuda benchmark=$folder/bin/benchmark_gpu
  if $simulated; then
    programs=dnmf_simulated_programs example=$folder/bin/simulated_example
    tests=$folder/bin/test_simulated_gpu benchmark=$folder/bin/simulated_benchmark
    export DNMF_CUDA_MODULE=$folder/tests/cuda/simulated/libsimulated_module.so
  fi
}

# run_stage STAGE SECONDS ARGUMENT...: runs this script again for that stage alone. A stage that the
# call's end cuts short has failed only if it is one that must pass, or if some part of it has.
run_stage() {
  local stage=$1 began=$SECONDS verdict=passed child status=124 log=$results/$1.log
  : >"$log"
  if (($2 > 5)); then
    say "The stage $stage, for at most $2 s"
    DNMF_GPU_STAGE=$stage timeout -k 5 "$2" bash "$0" "${@:3}" </dev/null > >(tee "$log") 2>&1 &
    child=$!
    trap 'kill $child; exit 130' INT TERM  # The terminal's signals don't reach timeout's group.
    wait $child && status=0 || status=$?
  fi
  if ((status == 124 || status == 137)); then
    verdict="FAILED at its time limit"
    if [[ -z ${seconds_for[$stage]-} ]] && ! grep -qE 'FAILED|HUNG|WRONG' "$log"; then
      verdict="unfinished for want of time" status=0
    fi
  elif ((status != 0)); then
    verdict=FAILED
  fi
  if $simulated; then verdict+=" (simulated)"; fi
  echo "$stage: $verdict, $((SECONDS - began)) s" >>"$results/summary.txt"
  return $status
}

arguments=("$@") stages=() cmake_arguments=()
while (($# > 0)); do
  case $1 in
    check | build | test | jobs | pairs | bench | sanitize) stages+=("$1") ;;
    --results) results=${2:?--results needs a folder} && shift ;;
    --simulated) simulated=true ;;
    -*) cmake_arguments+=("$1") ;;
    *) say "There is no stage '$1'. They are ${all_stages[*]}." && exit 2 ;;
  esac
  shift
done
if [[ -n ${DNMF_GPU_STAGE:-} ]]; then
  set_up
  "stage_$DNMF_GPU_STAGE"
  exit
fi

are_named=$((${#stages[@]} > 0))
((are_named)) || stages=("${all_stages[@]}")
mkdir -p "$folder" "$results" || exit
if [[ ! -e $archive && ${stages[*]} == *build* ]]; then install_packages "${test_packages[@]}"; fi
failed=0
for stage in "${stages[@]}"; do
  left=$((seconds_in_all - SECONDS))
  limit=$((${seconds_for[$stage]-$left} < left ? ${seconds_for[$stage]-$left} : left))
  if ((are_named)); then limit=$seconds_in_all; fi
  if $simulated; then limit=3600; fi
  run_stage "$stage" "$limit" "${arguments[@]}" || failed=1
done
say "The results are in $results"
if [[ ${stages[*]} == *jobs* ]]; then grep '^|' "$results/jobs.log"; fi
for stage in "${stages[@]}"; do grep -E '^(MISSING|FAILED|HUNG)' "$results/$stage.log"; done
tail -n ${#stages[@]} "$results/summary.txt"
exit $failed
