// The one table of the names that say what a row or a column is.
#pragma once

#include <dnmf/io/text/lines.hpp>

#include <bitset>
#include <map>

namespace dnmf::detail {

/// What a name suggests. It settles nothing by itself, since any word may be one that is counted.
struct Meaning {
  enum class Role {
    none,
    id,          ///< what rows are known by
    axis,        ///< what a spectrum or a series is measured along
    group,       ///< the class that each row belongs to
    chromosome,  ///< which shows a table to be of places in a genome
    place,       ///< where a feature lies on its chromosome
    size,        ///< how long a feature is
    description,
    total,
    mean,
    statistic,  ///< any other summary, which stands beside a total or a mean
    remainder,  ///< the reads that a counter could not assign
    genes,      ///< the type of a feature that is a gene
    assay       ///< the type of any other feature
  };
  enum class Use {
    only,     ///< the name has no other use
    word,     ///< it may also be a word that is counted
    quantity  ///< it may also be something that is measured
  };

  Role role = Role::none;
  Use use = Use::word;
  bool of_features = false;  ///< whether it names features, as "gene" does, and not samples

  bool is_id_or_axis() const { return role == Role::id || role == Role::axis; }
  bool is_annotation() const { return role >= Role::chromosome && role <= Role::description; }
  bool is_summary() const { return role >= Role::total && role <= Role::statistic; }
};

/// Each name is spelled as `words_of` gives it, and a * stands for any further words.
inline const std::map<std::string_view, Meaning>& name_table() {
  using enum Meaning::Role;
  using enum Meaning::Use;
  // clang-format off
  static const std::vector<std::pair<Meaning, std::vector<std::string_view>>> rows{
    {{.role = id, .use = only, .of_features = true},
     {"geneid", "gene id", "gene ids", "gene name", "gene symbol", "hugo symbol", "entrez*",
      "entrezid", "entrezgene", "ensembl*", "transcript id", "target id", "feature id", "probe id",
      "probeset id", "id ref", "peak id", "otu id"}},
    {{.role = id, .use = word, .of_features = true},
     {"gene", "genes", "transcript", "feature", "probe", "otu"}},
    {{.role = id, .use = only},
     {"*id", "*ids", "userid", "itemid", "movieid", "sampleid", "patientid", "subjectid", "docid",
      "unnamed 0", "idx"}},
    {{.role = id, .use = word},
     {"id", "index", "name", "sample", "site", "station", "subject", "patient", "participant",
      "user", "item", "movie", "row", "col", "column", "doc", "document", "word", "term"}},
    {{.role = id, .use = quantity},
     {"i", "j", "u", "v", "from", "to", "source", "src", "dst", "customer", "product", "cell"}},
    {{.role = axis, .use = only},
     {"wavelength*", "wavenumber*", "raman shift", "raman shift cm 1", "chemical shift", "m z", "mz",
      "timestamp", "datetime", "retention time", "2theta", "2 theta"}},
    {{.role = axis, .use = word},
     {"wavelength", "wavelengths", "wavenumber", "time", "date", "year", "month", "day", "hour"}},
    {{.role = axis, .use = quantity},
     {"time*", "t", "x", "no", "nr", "nm", "cm 1", "ppm", "lambda", "frequency*", "freq", "energy*",
      "depth*", "angle", "rt", "channel", "band", "frame", "step", "week", "minute", "seconds"}},
    {{.role = group, .use = word}, {"class", "label", "target", "cluster", "batch", "group"}},
    {{.role = chromosome, .use = only}, {"chr", "chrom", "seqname", "seqnames"}},
    {{.role = chromosome, .use = word}, {"chromosome", "strand"}},
    {{.role = place, .use = only}, {"chrom start", "chrom end", "start position", "end position"}},
    {{.role = place, .use = word}, {"start", "end", "stop", "pos", "position"}},
    {{.role = size, .use = only},
     {"gene length", "genelength", "transcript length", "exon length", "effective length",
      "eff length"}},
    {{.role = size, .use = word}, {"length", "length bp"}},
    {{.role = size, .use = quantity}, {"width", "gc", "gc content"}},
    {{.role = description, .use = word}, {"description"}},
    {{.role = total, .use = word},
     {"total*", "*total", "totals", "subtotal*", "sum*", "*sum", "*sums", "rowsum", "rowsums",
      "colsum", "colsums", "all", "overall", "summe", "gesamt*", "insgesamt", "somme", "suma",
      "soma", "totale", "totaal"}},
    {{.role = mean, .use = word}, {"mean*", "*mean", "average*", "avg"}},
    {{.role = statistic, .use = word}, {"median", "sd", "std", "stdev", "std dev", "min", "max"}},
    {{.role = remainder, .use = only},
     {"no feature", "too low a qual", "not aligned", "alignment not unique", "n unmapped",
      "n multimapping", "n no feature", "n ambiguous", "x no feature", "x ambiguous",
      "x too low a qual", "x not aligned", "x alignment not unique", "ambiguous readpair position"}},
    {{.role = remainder, .use = word}, {"ambiguous", "empty", "lowaqual", "notaligned"}},
    {{.role = genes, .use = only}, {"gene expression", "gex", "rna"}},
    {{.role = assay, .use = only},
     {"*capture", "peaks", "custom", "protein expression", "adt", "hto", "atac"}},
  };
  // clang-format on
  static const auto names = [] {
    std::map<std::string_view, Meaning> all;
    for (const auto& [meaning, some] : rows) {
      for (const std::string_view name : some) all.emplace(name, meaning);
    }
    return all;
  }();
  return names;
}

inline bool is_punctuation(char letter) {
  return !is_letter(letter) && !is_digit(letter) && (letter & 128) == 0;
}

/// A name's words in lower case, with single spaces between and without a unit in brackets:
/// "geneLength (bp)" is "gene length".
inline std::string words_of(std::string_view name) {
  std::string words;
  char before = ' ';
  for (const char letter : name.substr(0, 64)) {
    if ((letter == '(' || letter == '[') && !words.empty()) break;
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    const bool is_mark = is_punctuation(letter);
    const bool starts_word = before == ' ' || (is_capital && before >= 'a' && before <= 'z');
    if (!is_mark && starts_word && !words.empty()) words += ' ';
    if (!is_mark) words += letter;
    before = is_mark ? ' ' : letter;
  }
  return lower_case(words);
}

inline Meaning meaning_of(std::string_view name) {
  const std::string words = words_of(name);
  for (const std::string& key :
       {words, words.substr(0, words.find(' ')) + '*', '*' + words.substr(words.rfind(' ') + 1)}) {
    if (const auto found = name_table().find(key); found != name_table().end()) {
      return found->second;
    }
  }
  return {};
}

/// Whether a label begins or ends with the three letters that a known name does. Nearly all labels
/// fail this test, in a small part of the time that `meaning_of` takes.
inline bool may_have_meaning(std::string_view label) {
  const auto code = [](auto first, auto last) {
    std::size_t letters = 0;
    for (int count = 0; count < 3 && first != last; ++first) {
      if (is_punctuation(*first)) continue;
      letters = 32 * letters + (is_digit(*first) ? 27 : *first & 31);
      ++count;
    }
    return letters;
  };
  static const auto known = [&] {
    std::array<std::bitset<32768>, 2> ends;
    for (const auto& [name, meaning] : name_table()) {
      ends[0].set(code(name.begin(), name.end()));
      if (name.starts_with('*')) ends[1].set(code(name.rbegin(), name.rend()));
    }
    return ends;
  }();
  return known[0][code(label.begin(), label.end())] || known[1][code(label.rbegin(), label.rend())];
}

/// Whether two names differ only in their digits, as "s1" and "s2" do.
inline bool are_numbered_alike(std::string_view one, std::string_view another) {
  std::array stems{std::string{one}, std::string{another}};
  return std::erase_if(stems[0], is_digit) > 0 && std::erase_if(stems[1], is_digit) > 0 &&
         stems[0] == stems[1];
}

}  // namespace dnmf::detail
