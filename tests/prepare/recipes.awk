# Writes the inputs of docs/recipes.md into the present folder, each with planted components, and
# those components as true-*.csv, a labelled line each.

# Park and Miller's generator, so that every awk gives the same files.
function uniform() { state = state * 16807 % 2147483647; return state / 2147483647 }

function poisson(mean,    count, product) {
  for (product = uniform(); product > exp(-mean); product *= uniform()) count++
  return count + 0
}

function normal() { return sqrt(-2 * log(uniform())) * cos(6.2831853 * uniform()) }
function bell(x, mean, width) { return exp(-((x - mean) / width) ^ 2 / 2) }

# The first rows and columns of a table, from 0, under the header and beside the labels, if it has any.
function write_table(file, values, rows, cols, header, labels,    i, j, line) {
  if (header != "") print header > file
  for (i = 0; i < rows; i++) {
    line = i in labels ? labels[i] : "line" i
    for (j = 0; j < cols; j++) line = line "," values[i, j]
    print line > file
  }
}
function numbered(first, stem, count,    n) {
  for (n = 0; n < count; n++) first = first "," stem n
  return first
}

# Matrix Market, from entry[1..entries].
function write_entries(file, rows, cols,    n) {
  print "%%MatrixMarket matrix coordinate integer general\n" rows, cols, entries > file
  for (n = 1; n <= entries; n++) print entry[n] > file
  entries = 0
}
function add(i, j, count) { if (count > 0) entry[++entries] = i " " j " " count }

# Cell c uses programme c % 4, whose markers are the genes g < 80 with g % 4 the same.
function cells(folder, count, reversed,    c, g, row) {
  for (row = 1; row <= 120; row++) {
    g = reversed ? 120 - row : row - 1
    print "ENSG" g "\t" (g < 80 ? "P" g % 4 : "HOUSE") "-" g "\tGene Expression" > (folder "/features.tsv")
    for (c = 0; c < count; c++) add(row, c + 1, poisson(g >= 80 ? 8 : g % 4 == c % 4 ? 6 : 0.2))
  }
  for (c = 0; c < count; c++) print "cell" c > (folder "/barcodes.tsv")
  write_entries(folder "/matrix.mtx", 120, count)
}

# Cell c is of kind c % 3. Each of two platforms reads half of the genes five times as well.
function batches(    c, g, a, labels, gain) {
  for (c = 0; c < 180; c++) {
    labels[c] = "cell" c "," (c < 90 ? "droplets" : "plates")
    for (g = 0; g < 120; g++) {
      gain = (g % 2 == (c < 90)) ? 5 : 1
      a[c, g] = poisson(gain * (g % 3 == c % 3 ? 5 : 2))
    }
  }
  write_table("cells.csv", a, 180, 120, numbered("cell,batch", "gene", 120), labels)
}

# The catalogue has twelve signatures. Tumour t has 2000 mutations of number t % 4, and 600 of the
# next of those four.
function mutations(    type, t, s, signature, sum, line, mean) {
  for (s = 0; s < 12; s++) {
    for (type = sum = 0; type < 96; type++) sum += signature[s, type] = uniform() ^ 6
    for (type = 0; type < 96; type++) signature[s, type] /= sum
  }
  write_table("true-signatures.csv", signature, 4, 96)
  line = numbered("Type", "tumour", 40); gsub(",", "\t", line); print line > "mutations.tsv"
  line = numbered("Type", "SBS", 12); gsub(",", "\t", line); print line > "catalogue.tsv"
  for (type = 0; type < 96; type++) {
    line = "type" type
    for (t = 0; t < 40; t++) {
      mean = 2000 * signature[t % 4, type] + 600 * signature[(t + 1) % 4, type]
      line = line "\t" poisson(mean)
    }
    print line > "mutations.tsv"
    line = "type" 95 - type
    for (s = 0; s < 12; s++) line = line "\t" signature[s, 95 - type]
    print line > "catalogue.tsv"
  }
}

# Document d is about topic d % 3. Words 0 to 9 are common to all.
function documents(file, words, count, first,    d, w) {
  for (w = first; w < 160; w++) {
    print (w < 10 ? "the" : "topic" w % 3) "_" w > words
    for (d = 0; d < count; d++) {
      add(d + 1, w - first + 1, poisson(w < 10 ? 9 : w % 3 == d % 3 ? 0.7 : 0.01))
    }
  }
  write_entries(file, count, 160 - first)
}

# Three spectra that overlap everywhere, in mixtures of two and of three, at any strength.
function spectra(    i, j, c, pure, share, a, header) {
  header = "mixture"
  for (j = 0; j < 150; j++) {
    header = header "," 400.5 + 2 * j
    for (c = 0; c < 3; c++) pure[c, j] = 0.2 + bell(j, 45 + 30 * c, 22) + 0.5 * bell(j, 20 + 50 * c, 4)
  }
  for (i = 0; i < 60; i++) {
    for (c = 0; c < 3; c++) share[c] = i % 4 == c ? 0 : 0.03 + uniform() ^ 2
    for (j = 0; j < 150; j++) {
      a[i, j] = share[0] * pure[0, j] + share[1] * pure[1, j] + share[2] * pure[2, j] + 0.002 * normal()
    }
  }
  write_table("spectra.csv", a, 60, 150, header)
  write_table("true-spectra.csv", pure, 3, 150)
}

# A chromatogram of four substances, whose peaks overlap and whose spectra are alike.
function peaks(    t, j, c, a) {
  for (t = 0; t < 80; t++) for (j = 0; j < 40; j++) {
    a[t, j] = 0.002 * uniform()
    for (c = 0; c < 4; c++) a[t, j] += bell(t, 28 + 8 * c, 9) * (1 + 0.6 * sin(j * (c + 1) / 6 + c))
  }
  write_table("peaks.csv", a, 80, 40)
}

# The bytes of a cube, all above 0: three spectra, mixed by two gradients.
function scene(    x, y, band, c, a, b, pure) {
  for (c = 0; c < 3; c++) for (band = 0; band < 50; band++) pure[c, band] = 5 + 120 * bell(band, 10 + 15 * c, 5)
  write_table("true-materials.csv", pure, 3, 50)
  for (y = 0; y < 30; y++) for (x = 0; x < 20; x++) for (band = 0; band < 50; band++) {
    a = x / 19; b = (1 - a) * y / 29
    printf("%c", int(0.5 + a * pure[0, band] + b * pure[1, band] + (1 - a - b) * pure[2, band])) > "scene.bytes"
  }
}

# Four sources, on 28 days of each of six months. Each value is known to 10%, but for three wild ones.
function air(    i, j, c, profile, amount, mean, a, sigma, dates, header) {
  for (c = 0; c < 4; c++) for (j = 0; j < 16; j++) profile[c, j] = j % 4 == c ? 1 + uniform() : j < 8 ? 0 : uniform() / 2
  for (i = 0; i < 168; i++) {
    dates[i] = (1 + int(i / 28)) "/" (1 + i % 28) "/2005 6:00"
    for (c = 0; c < 4; c++) amount[c] = uniform() < 0.3 ? 0 : -log(uniform())
    for (j = 0; j < 16; j++) {
      for (c = mean = 0; c < 4; c++) mean += amount[c] * profile[c, j]
      sigma[i, j] = 0.02 + 0.1 * mean
      a[i, j] = mean + sigma[i, j] * (normal() + (i % 50 == 20 && j == 9 ? 300 : 0))
      if (a[i, j] < 0) a[i, j] = 0
    }
  }
  header = numbered("Date", "species", 16)
  write_table("concentrations.csv", a, 168, 16, header, dates)
  write_table("uncertainties.csv", sigma, 168, 16, header, dates)
  write_table("true-sources.csv", profile, 4, 16)
}

# A user gives about 4 to the items of the same parity, and about 2 to the others.
function ratings(    user, item, pair, mean) {
  print "user,item,rating" > "ratings.csv"
  print "user,item,rating" > "wanted.csv"
  for (user = 0; user < 80; user++) for (item = 0; item < 60; item++) {
    pair = "u" user ",i" item ","; mean = user % 2 == item % 2 ? 4 : 2
    if (uniform() < 0.3) print pair mean + 2 * uniform() - 1 > "ratings.csv"
    else if (uniform() < 0.1) print pair mean > "wanted.csv"
  }
}

# User u plays a third of the items i with i % 4 == u % 4, and hardly any others.
function plays(    user, item) {
  print "user,item" > "plays.csv"
  for (user = 0; user < 120; user++) for (item = 0; item < 120; item++) {
    if (uniform() < (user % 4 == item % 4 ? 0.33 : 0.01)) print "u" user ",i" item > "plays.csv"
  }
}

# Two loud sounds, and one that is 50 dB below them. The noise is in proportion to the sound.
function sound(    t, f, c, timbre, rhythm, mean, a) {
  for (c = 0; c < 3; c++) for (f = 0; f < 64; f++) {
    timbre[c, f] = (c < 2 ? 300 : 1) * (bell(f, 6 + 22 * c, 3) + 1e-5)
  }
  for (t = 0; t < 150; t++) for (f = 0; f < 64; f++) {
    for (c = mean = 0; c < 3; c++) mean += (rhythm[c, t] = exp(-(t % (7 + 4 * c)) / 2)) * timbre[c, f]
    a[t, f] = mean * (0.7 + 0.6 * uniform())
  }
  write_table("spectrogram.csv", a, 150, 64)
  write_table("true-rhythms.csv", rhythm, 3, 150)
}

BEGIN {
  state = 42
  cells("sample1", 160, 0); cells("sample2", 8, 1)
  batches()
  mutations()
  documents("counts.mtx", "words.txt", 90, 0); documents("new.mtx", "new-words.txt", 6, 20)
  spectra(); scene(); air(); ratings(); plays(); sound(); peaks()
}
