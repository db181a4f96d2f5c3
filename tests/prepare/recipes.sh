#!/usr/bin/env bash
# Runs the commands of docs/recipes.md on planted data, and scores each result against what was
# planted: recipes.sh DNMF MPIEXEC
# shellcheck source=tests/support/command.sh
source "$(dirname "$0")/../support/command.sh"
export LC_ALL=C
dnmf() { "$dnmf" "$@" >>printed 2>>said || { cat said >&2 && false; }; }

mkdir sample1 sample2
awk -f "$here/recipes.awk"
printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' \
  "{'descr': '|u1', 'fortran_order': False, 'shape': (30, 20, 50), }" | cat - scene.bytes >scene.npy
dnmf convert spectrogram.csv spectrogram.npy

# shellcheck disable=SC1090,SC2016
source <(sed -n '/^```sh$/,/^```$/{/^```/!p}' "$here/../../docs/recipes.md")

# groups FOLDER SEPARATOR: how many pairs of a component and a planted group top.csv has.
groups() { tail -n +2 "$1/top.csv" | cut -d "$2" -f 1 | sort -u | wc -l; }
# leaders FILE: for each row of a table, the column of its largest value.
leaders() {
  awk -F, 'NR > 1 { best = 2; for (n = 3; n <= NF; n++) if ($n > $best) best = n; printf "%d", best - 2 }' "$1"
}

# kinds FILE COUNT: whether the rows' largest components tell apart so many kinds, which take turns.
kinds() {
  [[ $(leaders "$1" | fold -w "$2" | sort -u | wc -l) == 1 &&
    $(leaders "$1" | fold -w 1 | sort -u | wc -l) == "$2" ]]
}
# cosine TRUTH FILE: the worst cosine of a true component with its best match in H.csv or W.csv.
cosine() {
  awk -F, -v by_rows="$([[ $2 == */H.csv ]] && echo 1)" '
    NR == FNR { planted = NR; for (j = 2; j <= NF; j++) truth[NR, j] = $j; width = NF; next }
    FNR > 1 { for (n = 2; n <= NF; n++) if (by_rows) found[last = FNR, n] = $n; else found[last = n, FNR] = $n }
    END {
      for (t = worst = 1; t <= planted; t++) {
        best = 0
        for (c = 2; c <= last; c++) {
          xy = xx = yy = 0
          for (j = 2; j <= width; j++) { x = truth[t, j]; y = found[c, j]; xy += x * y; xx += x * x; yy += y * y }
          if (yy > 0 && xy / sqrt(xx * yy) > best) best = xy / sqrt(xx * yy)
        }
        if (best < worst) worst = best
      }
      print worst
    }' "$1" "$2"
}
# count PATTERN FILE
count() { grep -o -e "$1" "$2" | wc -l; }
# repeats FOLDER FILE [OUTPUT]: the report's commands, run where no result is, write that file again.
repeats() {
  mkdir again && cp ./*.csv ./*.tsv again
  sed -z 's/.*<pre>//; s/<\/pre>.*//' "$1/report.html" |
    sed "s/&#39;/'/g; s/&quot;/\"/g" >commands
  # shellcheck disable=SC1091
  (cd again && source ../commands)
  cmp "$1/$2" "again/${3:-$1}/$2"
  rm -r again
}

echo "each programme has its own markers, and new cells get the programme of their kind"
[[ $(field rank search/run.json) == 4 && $(groups programmes -) == 4 ]]
[[ $(grep -c HOUSE programmes/top.csv) == 0 ]]
kinds programmes/W.csv 4
[[ $(leaders usage/W.csv) == "$(leaders programmes/W.csv | cut -c 1-8)" ]]

echo "within batches the programmes follow the kinds of cells, and the report says when they don't"
kinds shared/W.csv 3
grep -q 'No component follows the groups' shared/report.html
[[ $(count '<th>droplets<br>\|<th>plates<br>' shared/report.html) == 2 ]]
sed 's/,plates,/,<b>plates,/' cells.csv >marked.csv
dnmf fit marked.csv --groups batch -k 2 --report -o apart
grep -q 'follows the group &lt;b&gt;plates' apart/report.html
[[ $(count '<b>plates' apart/report.html) == 0 ]]

echo "a tumour has the signatures that were planted, within their intervals, and hardly any others"
read -r missed spurious covered < <(paste -d, exposure-intervals/{H,H_low,H_high}.csv | awk -F, '
  NR > 1 { for (t = 0; t < 40; t++) {
    planted = $1 == "SBS" t % 4 ? 2000 : $1 == "SBS" (t + 1) % 4 ? 600 : 0
    if (planted == 0) spurious += $(t + 2) > 0
    else { missed += ($(t + 2) / planted - 1) ^ 2 > 0.04; covered += $(t + 43) <= planted && planted <= $(t + 84) }
  } }
  END { print missed, spurious, covered / 80 }')
is "$missed == 0 && $spurious < 16 && $covered > 0.85"
[[ $(count "class='stack'" exposure-intervals/report.html) == 40 ]]
tr -d '\n' <exposure-intervals/report.html >page
grep -qE "tumour0</td><td>2[0-9]{3}</td><td>0.99[0-9]</td>.{0,400}<b>SBS0</b> [0-9]{4} \([0-9]{4}–" page
repeats exposure-intervals H_low.csv
[[ $(field rank de-novo/run.json) == 4 ]]
is "$(cosine true-signatures.csv de-novo/W.csv) > 0.95"

echo "each topic has its own words, and not the common ones"
sed -i 's/^component_//' topics/top.csv
[[ $(groups topics _) == 3 && $(grep -c the_ topics/H.csv) == 0 ]]
kinds topics/W.csv 3
[[ $(leaders new-topics/W.csv) == "$(leaders topics/W.csv | cut -c 1-6)" ]]

echo "spectra that overlap are counted and found, and drawn along their wavelengths"
[[ $(field rank substances/run.json) == 3 ]]
is "$(cosine true-spectra.csv pure/H.csv) > 0.999"
[[ $(count '>500</text>' pure/report.html) == 3 ]]

echo "peaks that are never apart have a count, and the report says that they are not unique"
dnmf select peaks.csv -k 2:5 -o peaks
grep -q '<h1>The rank is 4.*not unique</h1>' peaks/report.html

echo "a scene is unmixed"
[[ $(field rank how-many/run.json) == 3 ]]
is "$(cosine true-materials.csv materials/H.csv) > 0.999"
# The scene is pure in three of its corners.
[[ $(awk -F, '$1 ~ /^(0|19|580)$/ { for (n = 2; n <= 4; n++) if ($n > 0.98) print n }' materials/W.csv |
  sort | xargs) == "2 3 4" ]]
[[ $(count 'as an image' materials/report.html) == 3 ]]

echo "sources are found despite wild values, with their dates as a series and their species as bars"
is "$(cosine true-sources.csv sources/H.csv) > 0.995"
report=source-intervals/report.html
grep -q "the uncertainties of uncertainties.csv" $report
grep -q "Q = [0-9.]*, where $(field q_expected sources/run.json) is expected" $report
[[ $(count '>Mar 2005</text>' $report) == 4 && $(count '>species7</text>' $report) == 4 ]]
[[ $(count "stroke-linejoin" $report) == 4 ]]
[[ $(count "Z' fill=" $report) == 4 && $(count "stroke='#000'" $report) == 4 ]]

echo "a model that no command made is repeated from its settings, and from a file of its matrix"
sed -i 's/"command"/"forgotten"/; s/"path": .*/"path": "(in memory)",/' sources/run.json
dnmf bootstrap concentrations.csv --uncertainties uncertainties.csv --model sources --runs 20 \
  --report --format csv -o unnamed
INPUT_PATH=concentrations.csv repeats unnamed H_high.csv repeated-intervals

echo "dates are read in any usual form, and names are bars however smooth they are"
# drawn LABEL...: the report of a matrix with those rows.
drawn() {
  printf '%s\n' "$@" | awk 'BEGIN { print "when,a,b" } { print $0 "," NR "," 2 * NR }' >drawn.csv
  dnmf fit drawn.csv --label-columns 1 -k 1 --report -o drawn && cat drawn/report.html
}
[[ $(drawn {10..28}.02.2005) == *">18 Feb 2005<"* ]]
[[ $(drawn {1..12}/1/2005 {1..12}/1/2006) == *">Jul 2006<"* ]]
[[ $(drawn 1969-12-31T{23..10}:00:00Z) == *">31 Dec 15:00<"* ]]
[[ $(drawn "Mar "{1990..2010}) == *">2005<"* ]]
[[ $(drawn {a..z}) != *stroke-linejoin* ]]

echo "ratings are predicted better than they were given, whose noise is 0.58"
is "$(field holdout_rmse trial/run.json) < 0.8"
is "$(awk -F, 'NR > 1 { sum += ($3 - (substr($1, 2) % 2 == substr($2, 2) % 2 ? 4 : 2)) ^ 2 }
               END { print sqrt(sum / (NR - 1)) }' predicted.csv) < 0.5"

echo "users are recommended items of their own kind, of which chance would give a fifth"
[[ $(wc -l <best.csv) == 1201 ]]
is "$(awk -F, 'NR > 1 { own += substr($1, 2) % 4 == substr($2, 2) % 4 } END { print own / 1200 }' best.csv) > 0.95"

echo "a quiet sound is found beside loud ones, which the default loss misses"
is "$(cosine true-rhythms.csv sounds/W.csv) > 0.99"
[[ $(count "columns (logarithmic)</text>" sounds/report.html) == 3 ]]
dnmf fit spectrogram.npy -k 3 --format csv -o loud
is "$(cosine true-rhythms.csv loud/W.csv) < 0.9"
