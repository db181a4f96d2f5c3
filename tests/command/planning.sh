#!/usr/bin/env bash
# What plan predicts, against what fit then does.
# shellcheck source=tests/support/command.sh
source "$(dirname "$0")/../support/command.sh"
"$dnmf" generate -q --shape 4000x500 -k 3 -o a.npy

echo "a measured machine gives fit's plan, and can be read back"
"$dnmf" plan -q a.npy -k 8 --memory 1M --device cpu --threads 2 --json >plan.json
"$dnmf" fit -q a.npy -k 8 --memory 1M --device cpu --threads 2 --iterations 2 -o out
for name in streamed batches host_bytes; do
  [[ $(field $name plan.json) == "$(field $name <(sed -n '/"plan"/,$p' out/run.json))" ]]
done
[[ $(field streamed plan.json) == true ]]
"$dnmf" plan -q a.npy -k 8 --machine plan.json --json >again.json
cmp plan.json again.json

echo "the predicted memory counts the automatic solver's samples, and its Newton steps"
peak_kib() { env time -f %M "$dnmf" fit -q "$@" --device cpu --iterations 1 -o out 2>&1 | tail -n 1; }
"$dnmf" generate -q --shape 20000x1000 -k 3 -o tall.npy
"$dnmf" generate -q --shape 60000x50000 --density 5e-4 -k 3 -o sparse.npz
"$dnmf" generate -q --shape 9x9 -k 3 -o tiny.npy
echo '{"threads": 2}' >two.json
idle=$(peak_kib tiny.npy -k 2 --threads 2)
for job in "tall.npy -k 16" "sparse.npz -k 16 --observed-only"; do
  read -ra words <<<"$job"
  predicted=$("$dnmf" plan -q "${words[@]}" --machine two.json --json | jq .peak_bytes)
  used=$(($(peak_kib "${words[@]}" --threads 2) - idle))
  is "$predicted > 0.88 * 1024 * $used && $predicted < 1.15 * 1024 * $used"
done

echo "a described cluster needs no matrix"
echo '{"memory": 8e10, "device_memory": 1.6e10, "queue": 2, "flops": 1e13}' >cluster.json
"$dnmf" plan --shape 1000000000x32768 -k 8 --processes 4096 --machine cluster.json --json >big.json
is "$(field peak_bytes big.json) > 1e9 / 4096 * 32768 * 4 && $(field device_bytes big.json) <= 1.6e10"
is "$(field bytes_uploaded big.json) > 1.6e10"

echo '{"flop": 1}' >misspelt.json
fails 2 "has no 'flop'" "$dnmf" plan --shape 9x9 -k 2 --machine misspelt.json
fails 2 "not both" "$dnmf" plan a.npy --shape 9x9 -k 2
[[ $("$dnmf" plan --shape 200000x2000 -k 2:12 --machine two.json --json | jq .sample_stride) -gt 10 ]]
fails 2 "must rise" "$dnmf" plan --shape 9x9 -k 4:2
fails 2 "number of runs" "$dnmf" plan --shape 9x9 -k 2:4 --runs 2
fails 2 "density" "$dnmf" plan --shape 9x9 -k 2 --density 0
