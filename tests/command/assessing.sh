#!/usr/bin/env bash
# What attribute, bootstrap, predict and recommend write, and what they refuse.
# shellcheck source=tests/support/command.sh
source "$(dirname "$0")/../support/command.sh"

echo "attribute gives exact zeros, and bootstrap adds to its files"
printf ',A,B\nu,1,0\nv,1,1\nw,0,1\nx,2,1\n' >catalogue.csv
printf ',one,two\nx,200,50\nu,100,0\nv,100,50\nw,0,50\n' >counts.csv
"$dnmf" attribute -q counts.csv --fixed-w catalogue.csv --format csv --errors -o found
[[ $(<found/H.csv) == $',one,two\nA,100,0\nB,0,50' ]]
[[ $(head -n 1 found/column_errors.csv) == ,relative_error,cosine,loss ]]
"$dnmf" bootstrap -q counts.csv --model found --format csv --report -o more
holds more "H.csv H_high.csv H_low.csv W.csv W_high.csv W_low.csv column_errors.csv report.html row_errors.csv run.json"
fails 2 "own folder" "$dnmf" bootstrap -q counts.csv --model found -o found

echo "a bootstrap reads the model's file as the fit did, in any layout"
"$dnmf" generate -q --shape 20x120 -k 3 -o a.npy
"$dnmf" fit -q a.npy -k 3 --transpose --robust 4 -o model
"$mpiexec" -n 2 "$dnmf" bootstrap -q a.npy --model model --runs 4 --partition column -o intervals
[[ $(field resample <(sed -n '/"bootstrap": /,$p' intervals/run.json)) == rows ]]
cmp model/H.npy intervals/H.npy

echo "predict and recommend match their IDs by name"
printf 'user,item,rating\nann,x,1\nann,y,2\n=bo,x,2\n=bo,y,4\n=bo,z,6\n' >ratings.csv
"$dnmf" fit -q ratings.csv -k 1 --triplets --observed-only --tolerance 0 --iterations 50 -o rated
"$dnmf" recommend -q ratings.csv --model rated -o best.csv
[[ $(cut -d, -f1,2 best.csv) == $'row,column\nann,z' ]]
is "($(tail -n 1 best.csv | cut -d, -f3) - 3) ^ 2 < 1e-6"
printf 'user,item,rating\n=bo,y,0\ncy,x,0\n' >pairs.csv
fails 0 "lacks 1 of the 2 rows" "$mpiexec" -n 2 "$dnmf" predict -q pairs.csv --model rated -o out.csv
is "($(grep "^'=bo,y" out.csv | cut -d, -f3) - 4) ^ 2 + ($(grep ^cy,x out.csv | cut -d, -f3) - 1.5) ^ 2 < 1e-6"

echo "someone who means batches of samples is pointed to groups"
fails 2 "give --groups" "$dnmf" fit a.npy -k 3 --batch donor -o none
fails 2 "give --groups" "$dnmf" fit a.npy -k 3 --batches donor -o none
