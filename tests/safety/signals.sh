#!/usr/bin/env bash
# No signal, closed stream or failed trace costs a run, and each launcher is met or refused.
# shellcheck source=tests/support/command.sh
source "$(dirname "$0")/../support/command.sh"
"$dnmf" generate -q --shape 400x300 -k 3 -o a.npy
fit=("$dnmf" fit -k 3 --device cpu --threads 1 --tolerance 0 -o out)

# stops SIGNAL: the job in the background is solving, and the signal makes it save and exit with 0.
stops() {
  until [[ -e out/checkpoint.dnmf ]]; do kill -0 $! && sleep 0.01; done
  kill "-$1" $!
  wait $!
  [[ -e out/checkpoint.dnmf && ! -e out/run.json ]]
  rm -r out
}
endless=(--iterations 1000000000 --checkpoint-every 0.01)

echo "a hang-up and the schedulers' other signals stop a run in good order"
for signal in HUP USR2 XCPU; do
  env --default-signal "${fit[@]}" -q a.npy "${endless[@]}" 2>said &
  stops $signal
done

if strace -o /dev/null true; then
  echo "a signal while the result is written lets it finish"
  for signal in USR1 TERM; do
    strace -o calls -e trace=fsync -e inject=fsync:signal=$signal "${fit[@]}" -q a.npy --iterations 5
    grep -q "SIG$signal" calls
    holds out "H.npy W.npy run.json"
    rm -r out
  done
fi

echo "a log with no reader, or no descriptor, harms nothing"
exec 3> >(true)
wait $!
env --default-signal "${fit[@]}" a.npy --iterations 5 >&3 2>&3
holds out "H.npy W.npy run.json"
"$dnmf" convert -q a.npy a.csv
"${fit[@]}" -q a.csv --iterations 5 --memory 300K
mv out/W.npy expected.npy
"${fit[@]}" a.csv --iterations 5 --memory 300K >&- 2>&-
cmp out/W.npy expected.npy
fails 1 "can't write" "$dnmf" info -q a.npy --json >/dev/full

echo "a trace that can't be written is a warning"
rm -r out
(ulimit -f 64 && fails 0 "warning.*trace" "${fit[@]}" -q a.npy --solver mu --iterations 500 --trace t.json)
holds out "H.npy W.npy run.json"

echo "one task runs without MPI, under any launcher and any number of times"
slurm=(env SLURM_JOB_ID=5 SLURM_JOBID=5 SLURM_NODELIST=localhost SLURM_PROCID=0 SLURM_NTASKS=4)
for step in 4294967290 -5 -6; do
  "${slurm[@]}" SLURM_STEP_ID=$step SLURM_STEPID=$step "${fit[@]}" -q a.npy --iterations 1
done
"${slurm[@]}" SLURM_STEP_ID=0 SLURM_STEPID=0 SLURM_STEP_NUM_TASKS=1 "${fit[@]}" -q a.npy --iterations 1
# shellcheck disable=SC2016 # the inner shell expands them
twice=(bash -c '"$1" --version >/dev/null && "$@" && "$@"' _ "${fit[@]}" -q a.npy --iterations 1)
"$mpiexec" -n 1 "${twice[@]}"

if "$mpiexec" --version | grep -qE '(OpenRTE|Open MPI)\) 4'; then
  echo "several tasks that MPI can't join are refused"
  rm -r out
  fails 2 DNMF_MPI env PMI_RANK=1 PMI_SIZE=2 "${fit[@]}" a.npy
  fails 2 DNMF_MPI env PMI_ID=1 "${fit[@]}" a.npy
  fails 2 DNMF_MPI env PMI_ID=0 MPI_LOCALNRANKS=2 "${fit[@]}" a.npy
  [[ ! -e out ]]
  DNMF_MPI=off PMI_RANK=1 PMI_SIZE=2 "${fit[@]}" -q a.npy --iterations 1
  "$mpiexec" -n 2 "${twice[@]}" 2>said && false
  grep -q "DNMF_MPI" said
  [[ $(field processes out/run.json) == 2 ]]
fi
