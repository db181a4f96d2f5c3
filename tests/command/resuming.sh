#!/usr/bin/env bash
# A run that is killed, signalled or short of disk ends as an unbroken one does.
# shellcheck source=tests/support/command.sh
source "$(dirname "$0")/../support/command.sh"
"$dnmf" generate -q --shape 400x300 -k 6 -o a.npy
fit=("$dnmf" fit -q a.npy -k 6 --device cpu --threads 1 --tolerance 0 -o out --resume)
endless=("${fit[@]}" --iterations 1000000000)

# The iteration of a checkpoint is its eighth word.
saved() { od -A n -t d8 -j 56 -N 8 out/checkpoint.dnmf 2>/dev/null | tr -d ' ' | grep . || echo 0; }
# Starts a run, and waits until it has saved something new.
start() {
  local before
  before=$(saved)
  "${endless[@]}" --checkpoint-every 0.001 2>said &
  victim=$!
  until (($(saved) > before)); do kill -0 $victim && sleep 0.005; done
}

echo "killed at random moments, mostly while it writes"
RANDOM=1
for _ in {1..10}; do
  start
  sleep "0.00$((RANDOM % 1000))"
  kill -KILL $victim
  wait $victim 2>/dev/null || true
  [[ ! -e out/W.npy && ! -e out/run.json ]]
done

echo "Slurm's signals checkpoint and exit cleanly"
for signal in TERM USR1; do
  start
  kill -$signal $victim
  wait $victim
  grep -q "stopped early at iteration $(saved)," said
done

echo "a disk too full for a checkpoint keeps the last one, and fails only a run that is stopped"
cp out/checkpoint.dnmf kept
(
  ulimit -f 16
  "${endless[@]}" --checkpoint-every 0.001 2>said &
  victim=$!
  until grep -q "checkpoint is lost" said; do kill -0 $victim && sleep 0.005; done
  kill -USR1 $victim
  wait $victim && exit 1
  [[ $(grep -c "can't write" said) == 2 ]]
)
cmp kept out/checkpoint.dnmf
fails 2 "other settings" "${endless[@]}" --seed 1

echo "the end is that of an unbroken run, to the bit"
last=$(saved)
"${fit[@]}" --iterations $((last + 25))
[[ $(field resumed_from out/run.json) == "$last" ]]
holds out "H.npy W.npy run.json"
mv out resumed
"${fit[@]}" --iterations $((last + 25))
cmp out/W.npy resumed/W.npy
cmp out/H.npy resumed/H.npy
