#!/usr/bin/env bash
# A launcher for nvcc: separate_lambdas.sh COMMAND... -o OBJECT ...
#
# nvcc hands the host compiler `this->f(x)` for `f(x)`, which changes the order of a lambda's
# captures. An inline function's lambda then has two layouts under one name, and a linker that takes
# one compiler's code to make it and the other's to call it makes a program that crashes. So this
# gives a suffix to each shared symbol of the object that has a lambda in its name.
set -euo pipefail
"$@"
while [[ $1 != -o ]]; do shift; done
names=$2.lambdas
nm --defined-only "$2" |
  awk '$2 ~ /^[WVn]$/ && $3 ~ /^_Z.*Ul.*E[0-9]*_/ && !seen[$3]++ { print $3, $3 ".nvcc" }' >"$names"
[[ ! -s $names ]] || objcopy --redefine-syms="$names" "$2"
rm "$names"
