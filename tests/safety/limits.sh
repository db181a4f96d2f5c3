#!/usr/bin/env bash
# Resident memory stays under the cap, and other limits give a result or a prompt error.
# shellcheck source=tests/support/command.sh
source "$(dirname "$0")/../support/command.sh"
fit=("$dnmf" fit -q --device cpu --threads 1 --iterations 1 -o out)
"$dnmf" generate -q --shape 40x30 -k 3 -o small.npy
"$dnmf" generate -q --shape 12x200000 -k 3 -o wide.npy
"$dnmf" generate -q --shape 400000x12 -k 3 -o tall.npy
"$dnmf" generate -q --shape 200x200000 -k 3 --density 0.01 -o sparse.npz

# peak WORD...: of a fit's resident memory, in KiB.
peak() { env time -f %M -o peak "${fit[@]}" "$@" && cat peak; }

echo "a fit, its start and its scaling keep to the cap"
idle=$(peak small.npy -k 3 --start nndsvd)
allowed=$((idle + (8 + 6) * 1024)) # The allocator and the kernel's read-ahead take some too.
is "$(peak wide.npy -k 8 --start nndsvd) > $allowed"
for input in wide.npy tall.npy sparse.npz; do
  for options in "--start "{random,nndsvd,kmeans}; do
    # shellcheck disable=SC2086 # they are two words
    is "$(peak $input -k 4 --memory 8M $options) < $allowed"
  done
done
# Short lists stay in memory whatever the cap, but nothing may grow with the width.
"$dnmf" generate -q --shape 6x2000000 -k 3 -o wider.npy
is "$(peak wider.npy -k 4 --memory 8M --scale-columns) < $allowed + 8 * 1024"

echo "so do a long list of top features, and a model whose lines are longer than the cap"
"$dnmf" generate -q --shape 8x600000 -k 4 -o broad.npy
is "$(peak broad.npy -k 4 --memory 8M --top 600000 --format csv --scale-columns) < $allowed + 16 * 1024"
mv out model
"${fit[@]}" broad.npy -k 4 --memory 8M --scale-columns --top 3
[[ $(grep -m 3 '^component_2,' model/top.csv) == "$(grep '^component_2,' out/top.csv)" ]]
env time -f %M -o peak "$dnmf" transform -q --threads 1 --iterations 1 broad.npy --model model \
  --memory 8M -o out
is "$(cat peak) < $allowed + 16 * 1024"

echo "under ulimit -v a run ends with a result or an error, and the default cap follows the limit"
statuses=
for mebibytes in 200 300 400 1000; do
  status=0
  (ulimit -v $((mebibytes * 1024)) -t 5 && "${fit[@]}" small.npy -k 3 --start nndsvd) 2>said || status=$?
  ((status < 128))
  statuses+=" $status"
done
[[ $statuses == " "[1-9]*" 0" ]]
truncate -s 1G holed.bin
printf 'AAAA' | dd of=holed.bin conv=notrunc status=none
(ulimit -v $((900 * 1024)) && "${fit[@]}" holed.bin --raw-shape 65536x4096 -k 1 --solver mu)
[[ $(field streamed out/run.json) == true ]]

echo "factors that no disk could hold are refused before any work"
truncate -s 1T huge.bin
fails 1 "free" "${fit[@]}" huge.bin --raw-shape 1099511627776x1 --raw-type uint8 -k 1000

if [[ $(stat -f -c %T /dev/shm) == tmpfs ]]; then
  echo "scratch files that would take memory are warned of"
  fails 0 "warning.*tmpfs" "${fit[@]}" wide.npy -k 4 --memory 2M --scratch /dev/shm
fi
