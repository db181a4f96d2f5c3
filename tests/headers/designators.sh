#!/usr/bin/env bash
# In a template, nvcc 13.0 drops the designators of a braced list that is assigned to something, so
# `x = {.second = 1}` sets the first field. Such a list must name its type.
set -euo pipefail
cd "$(dirname "$0")/../../include"

assignment='(?m)^ *(if \(.*\) |else )?[^ ()]+(\(\)[^ ]*)? [-+]?=\s+\{+([^;{}]*, \{)?\.[a-z][^;]*;'
grep -qzP "$assignment" <<<'  run.now = {{.last = true}};'
if grep -rzoP "$assignment" dnmf | tr '\n\0' ' \n' | grep -vE '^[^:]*: *\.'; then exit 1; fi
