// The one table of the names that say what a row or a column is.
#pragma once

#include <dnmf/io/paths.hpp>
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
     {"total*", "*total", "totals", "grand total", "subtotal*", "sum*", "*sum", "*sums", "rowsum", "rowsums",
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

/// Whether a letter starts a word, as the L of "geneLength" does.
inline bool starts_word(char before, char letter) {
  return letter >= 'A' && letter <= 'Z' && before >= 'a' && before <= 'z';
}

/// A name's words in lower case, with single spaces between and without a unit in brackets:
/// "geneLength (bp)" is "gene length".
inline std::string words_of(std::string_view name) {
  std::string words;
  char before = ' ';
  for (const char letter : name.substr(0, 64)) {
    if ((letter == '(' || letter == '[') && !words.empty()) break;
    const bool is_mark = is_punctuation(letter);
    if (!is_mark && !words.empty() && (before == ' ' || starts_word(before, letter))) words += ' ';
    if (!is_mark) words += letter;
    before = is_mark ? ' ' : letter;
  }
  return lower_case(words);
}

/// Tells which labels can't be in the table, in a small part of the time that a search takes. It
/// knows the first four letters of each name's first word, and the last four of each last word.
class NameFilter {
 public:
  static const NameFilter& one() {
    static const NameFilter filter;
    return filter;
  }

  /// Any text may follow the label.
  bool knows_start(std::string_view label) const { return starts_[start_code(label)]; }
  bool knows_end(std::string_view label) const {
    return label.ends_with(')') || label.ends_with(']') || ends_[end_code(label)];
  }
  bool knows(std::string_view label) const { return knows_start(label) || knows_end(label); }

 private:
  static constexpr std::size_t codes = 65521;

  NameFilter() {
    for (const auto& [name, meaning] : name_table()) {
      name.starts_with('*') ? ends_.set(end_code(name)) : starts_.set(start_code(name));
    }
  }

  static std::size_t start_code(std::string_view label) {
    std::size_t at = 0;
    while (at < label.size() && is_punctuation(label[at])) ++at;
    std::uint32_t code = 0;
    for (const std::size_t end = std::min(at + 4, label.size()); at < end; ++at) {
      if (is_punctuation(label[at]) || (code != 0 && starts_word(label[at - 1], label[at]))) break;
      code = code << 8U | static_cast<unsigned char>(label[at] | 32);
    }
    return code % codes;
  }
  static std::size_t end_code(std::string_view label) {
    while (!label.empty() && is_punctuation(label.back())) label.remove_suffix(1);
    std::size_t first = label.size();
    while (first > 0 && label.size() - first < 4 && !is_punctuation(label[first - 1]) &&
           (first == label.size() || !starts_word(label[first - 1], label[first]))) {
      --first;
    }
    return start_code(label.substr(first));
  }

  std::bitset<codes> starts_;
  std::bitset<codes> ends_;
};

inline Meaning meaning_of(std::string_view name) {
  if (!NameFilter::one().knows(name)) return {};
  const std::string words = words_of(name);
  for (const std::string& key :
       {words, words.substr(0, words.find(' ')) + '*', '*' + words.substr(words.rfind(' ') + 1)}) {
    if (const auto found = name_table().find(key); found != name_table().end())
      return found->second;
  }
  return {};
}

}  // namespace dnmf::detail
