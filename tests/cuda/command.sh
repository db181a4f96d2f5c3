#!/usr/bin/env bash
# The command on a GPU: command.sh DNMF MPIEXEC. DNMF_CUDA_MODULE may name the simulated device.
# With no GPU it checks what the command says of that, and ends with 77.
# shellcheck source=tests/support/command.sh
source "$(dirname "$0")/../support/command.sh"

says() { grep -q -e "$2" "$1/run.json"; }
error_of() { field relative_error "$1/run.json"; }
agree() { is "($(error_of "$1") / $(error_of "$2") - 1) ^ 2 < ${3:-1e-3} ^ 2"; }
fit=("$dnmf" fit -q -k 3 --iterations 4)

"$dnmf" generate -q --shape 120x70 -k 5 -o dense.npy
"$dnmf" generate -q --shape 120x70 -k 5 --density 0.2 -o sparse.mtx
"${fit[@]}" dense.npy --device cpu -o cpu

echo "without its module, auto takes the CPU and cuda says why it can't"
DNMF_CUDA_MODULE=$folder/none.so "${fit[@]}" dense.npy --queue 2 -o plain
says plain '"device": "cpu (.*none.so'
DNMF_CUDA_MODULE=$folder/none.so fails 2 none.so "${fit[@]}" dense.npy --device cuda -o never

echo "auto looks for a GPU only if the CPU would take a while"
DNMF_CUDA_MODULE=$folder/none.so "${fit[@]}" dense.npy -o brief
says brief '"device": "cpu ([^;]*",'
DNMF_CUDA_MODULE=$folder/none.so "$dnmf" fit -q dense.npy -k 60 --threads 1 --solver mu \
  --iterations 12000 --tolerance 0 -o long
says long '"device": "cpu (.*none.so'

"${fit[@]}" dense.npy --queue 2 -o auto
if ! "${fit[@]}" dense.npy --device cuda -o found 2>refusal; then
  echo "only the want of a GPU excuses that: the module must load even without one"
  no_gpu="no GPU can be used: \(the NVIDIA driver is missing\|no CUDA-capable device\)"
  grep -q "$no_gpu" refusal || { cat refusal >&2 && false; }
  says auto '"device": "cpu ('
  fails 2 "$no_gpu" "$mpiexec" -n 2 "${fit[@]}" dense.npy --device cuda -o never
  [[ ! -e never/run.json ]]
  exit 77
fi

echo "with an option for it, auto takes the GPU, and finds what the CPU does"
says auto '"device": "cuda ('
agree auto cpu
"${fit[@]}" dense.npy --device cuda --bf16 --tf32 -o narrow
agree narrow cpu 5e-2
[[ $(error_of narrow) != "$(error_of auto)" ]]

echo "a file of bytes is widened on its way to the device"
printf '%b' "$(awk 'BEGIN { for (n = 0; n < 600; ++n) printf "\\x%02x", n * n % 251 }')" >bytes.raw
for device in cpu cuda; do
  "${fit[@]}" bytes.raw --raw-shape 30x20 --raw-type uint8 --device "$device" -o "bytes-$device"
done
agree bytes-cuda bytes-cpu

echo "processes sum through NCCL or MPI"
"${fit[@]}" sparse.mtx --loss kl --device cpu -o kl
for collectives in auto mpi; do
  "$mpiexec" -n 2 "${fit[@]}" sparse.mtx --loss kl --device cuda --partition column \
    --batching orthogonal --batches 3 --collectives "$collectives" -o "$collectives"
  agree "$collectives" kl
done
says auto 'NCCL)\|share a GPU)\|older than'
says mpi ', MPI)'

echo "the automatic solver, weights and unmixing find on it what they find on the CPU"
"$dnmf" generate -q --shape 40x30 -k 4 -o little.npy
"$dnmf" generate -q --shape 40x30 -k 2 --seed 1 -o weights.npy
"$dnmf" generate -q --shape 40x30 -k 2 --density 0.5 -o little.mtx
# alike WORD...: in one batch, and in several on two processes.
alike() {
  local words=("${fit[@]}" --precision float64 --tolerance 0 "$@")
  "${words[@]}" --device cpu -o expected
  "${words[@]}" --device cuda -o one
  "$mpiexec" -n 2 "${words[@]}" --device cuda --partition column --batches 2 -o several
  agree one expected 1e-7 && agree several expected 1e-7
}
alike little.npy --loss kl
alike little.npy --weights weights.npy
alike little.mtx --observed-only
alike little.npy --simplex w
alike little.mtx --simplex h --loss kl
alike little.npy --simplex w --min-volume 0.05 --start spa
alike little.npy --simplex h --min-volume 0.05 --solver hals

echo "a file streams from disk through the queue, within both caps"
"$dnmf" generate -q --shape 3000x400 -k 5 -o large.npy
"${fit[@]}" large.npy --device cpu -o whole
"${fit[@]}" large.npy --device cuda --memory 4M --device-memory 2M --queue 2 \
  --trace trace.json -o capped
agree capped whole
grep -q '"name":"read","ph":"X","pid":0,"tid":1' trace.json
grep -q '"name":"upload","ph":"X","pid":0,"tid":1' trace.json
fails 2 "device memory is too little" \
  "${fit[@]}" large.npy --device cuda --device-memory 8K -o never

echo "transform and select run on it too"
for device in cpu cuda; do
  "$dnmf" transform -q dense.npy --model cpu --iterations 4 --device "$device" -o "moved-$device"
done
agree moved-cuda moved-cpu
"$dnmf" generate -q --shape 40x30 -k 2 -o small.npy
"$mpiexec" -n 2 "$dnmf" select -q small.npy -k 1:3 --runs 5 --iterations 30 --device cuda -o chosen
says chosen '"device": "cuda ('
[[ $(field rank chosen/run.json) == 2 ]]
