// What is done with labels in every format: taking them from files, decoding them, dropping lines
// by them or by their types, and warning of their encoding.
#pragma once

#include <dnmf/io/names.hpp>
#include <dnmf/io/subset.hpp>
#include <dnmf/io/text/label_lines.hpp>

#include <map>

namespace dnmf::detail {

/// Calls visit(position, label) on all of an axis, holding only a few labels at a time.
inline void visit_labels(const LabelSource& source, Index count,
                         FunctionRef<void(Index, const std::string&)> visit) {
  for_each_piece({0, source ? count : 0}, 4_KiB, [&](Range piece) {
    for (const std::string& label : source(piece)) visit(piece.begin++, label);
  });
}

/// Of a binary format, whose labels alone are text.
inline void decode_labels(MatrixInfo& info, const std::string& encoding) {
  for (LabelSource* source :
       {&info.rows.labels, &info.cols.labels, &info.rows.groups, &info.cols.groups}) {
    if (!*source || encoding.empty()) continue;
    *source = [stored = *source,
               decoder = Decoder{"a label of " + info.name, encoding}](Range range) mutable {
      std::vector<std::string> labels = stored(range);
      for (std::string& label : labels) label = decoder.take(label, true);
      return labels;
    };
  }
}

/// A file of labels may or may not count the lines that a table shows to be no data.
inline void add_label_files(MatrixInfo& info, const ReadOptions& options) {
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    const auto& path = axis == Axis::rows ? options.row_labels : options.column_labels;
    if (path.empty()) continue;
    const auto lines = std::make_shared<LabelLines>(path, options.encoding);
    const Index wanted = info.shape.along(axis);
    AxisInfo& named = info.along(axis);
    named.labels = field_of(lines, 0);
    if (lines->count() == wanted + std::ssize(named.left_out)) {
      for (const Index line : named.left_out)
        named.dropped.insert(named.labels({line, line + 1})[0]);
      if (!named.left_out.empty())
        named.labels = KeptLines{named.left_out}.without_dropped(named.labels);
    } else if (lines->count() != wanted) {
      refuse(path.string(), " has ", lines->count(), " labels for the ", wanted, " ",
             line_name(axis), "s of ", info.name,
             lines->count() == info.shape.along(other(axis))
                 ? text(": they would suit its ", line_name(other(axis)), "s")
             : lines->count() == wanted + 1 ? ": remove its header, if it has one"
                                            : "",
             options.transpose ? "; rows and columns are the file's own, before it is transposed"
                               : "");
    }
  }
}

/// The lines that bear some names, as a label, a type or, failing labels, a position.
struct NamedLines {
  NamedLines(const MatrixInfo& info, Axis axis, const std::vector<std::string>& names)
      : unknown(names.begin(), names.end()) {
    if (names.empty()) return;
    const AxisInfo& all = info.along(axis);
    const Index count = info.shape.along(axis);
    const std::set<std::string> wanted = unknown;
    const auto look = [&](Index line, const std::string& label) {
      if (!wanted.contains(label)) return;
      unknown.erase(label);
      lines.insert(line);
    };
    visit_labels(all.labels, count, look);
    visit_labels(all.types, count, look);
    for (const std::string& name : all.labels ? std::set<std::string>{} : wanted) {
      const double position = parse_number(name).value_or(-1);
      if (position >= 0 && position < static_cast<double>(count) &&
          position == std::floor(position)) {
        look(static_cast<Index>(position), name);
      }
    }
  }

  /// Throws for a name that no line bears, since a misspelling would change what is fitted.
  void check(const MatrixInfo& info, Axis axis, const char* option_name) const {
    if (unknown.empty()) return;
    refuse(info.name, " has no ", line_name(axis), " ", excerpt(*unknown.begin()), " for ",
           option(option_name),
           info.along(axis).labels
               ? ""
               : text(": with no labels, they are named 0 to ", info.shape.along(axis) - 1),
           "; rows and columns are the file's own, before any ", option("transpose"));
  }

  std::set<Index> lines;
  std::set<std::string> unknown;
};

inline const std::vector<std::string>& names_to_drop(const ReadOptions& options, Axis axis) {
  return axis == Axis::rows ? options.drop_rows : options.drop_columns;
}
inline const std::vector<std::string>& names_to_keep(const ReadOptions& options, Axis axis) {
  return axis == Axis::rows ? options.keep_rows : options.keep_columns;
}

/// Throws for a name to keep that is not among the lines of an open file.
inline void check_kept_names(const MatrixInfo& info, const ReadOptions& options) {
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    const std::vector<std::string>& names = names_to_keep(options, axis);
    for (const std::string& name : names) {
      if (std::ranges::count(names_to_drop(options, axis), name) == 0) continue;
      refuse(excerpt(name), " is in both ", option(keep_option(axis)), " and ",
             option(drop_option(axis)));
    }
    // A table's own names, by which its lines are kept, are gone where a file gives others.
    const bool is_renamed =
        !(axis == Axis::rows ? options.row_labels : options.column_labels).empty();
    if (is_renamed && info.format == "table") continue;
    NamedLines{info, axis, names}.check(info, axis, keep_option(axis));
  }
}

/// Antibodies and peaks are counted on other scales than genes, and would rule a fit of both. This
/// adds the features of other types beside genes to `dropped`. Where there are several assays and
/// no genes, it throws unless the options choose.
inline void drop_other_types(MatrixInfo& info, Axis axis, const ReadOptions& options,
                             std::set<Index>& dropped) {
  const LabelSource& types = info.along(axis).types;
  const Index count = info.shape.along(axis);
  if (!types) return;
  const std::set<Index> kept = NamedLines{info, axis, names_to_keep(options, axis)}.lines;
  constexpr std::size_t most_types = 64;  // more are whatever else a file has put in their place
  std::map<std::string, Index> open;      // the types of the lines that the options don't name
  bool has_genes = false;
  visit_labels(types, count, [&](Index line, const std::string& type) {
    if (type.empty() || dropped.contains(line) || open.size() > most_types) return;
    const auto [counted, is_new] = open.try_emplace(type);
    if (is_new) has_genes |= meaning_of(type).role == Meaning::Role::genes;
    counted->second += kept.contains(line) ? 0 : 1;
  });
  if (open.size() > most_types) return;
  std::erase_if(open, [&](const auto& type) {
    const Meaning::Role role = meaning_of(type.first).role;
    return type.second == 0 ||
           (has_genes ? role == Meaning::Role::genes : role != Meaning::Role::assay);
  });
  if (open.size() < (has_genes ? 1 : 2)) return;

  std::string list;
  std::vector<std::string> names;
  for (const auto& [type, lines] : open) {
    list += text(list.empty() ? "" : ", ", lines, " of ", excerpt(type));
    names.push_back(type);
  }
  const std::string keep = option_with_names(keep_option(axis), names);
  if (!has_genes) {
    refuse(info.name, " has ", line_name(axis), "s of several types (", list, "): give ",
           option(drop_option(axis)), " with those that are not wanted, or ", keep, " for all");
  }
  info.notes.push_back(text("left out, as ", line_name(axis), "s that are not genes: ", list, "; ",
                            keep, " undoes that"));
  visit_labels(types, count, [&](Index line, const std::string& type) {
    if (open.contains(type) && !kept.contains(line)) dropped.insert(dropped.end(), line);
  });
}

inline KeptLines lines_to_keep(MatrixInfo& info, Axis axis, const ReadOptions& options) {
  std::vector<std::string> names = names_to_drop(options, axis);
  std::erase_if(names,
                [&](const std::string& name) { return info.along(axis).dropped.contains(name); });
  NamedLines asked{info, axis, names};
  asked.check(info, axis, drop_option(axis));
  std::set<Index>& dropped = asked.lines;
  if (std::ssize(dropped) == info.shape.along(axis)) {
    refuse(option(drop_option(axis)), " leaves no ", line_name(axis), " of ", info.name);
  }
  if (!dropped.empty()) {
    info.notes.push_back(text("left out, as asked: ", dropped.size(), " ", line_name(axis),
                              dropped.size() == 1 ? "" : "s"));
  }
  drop_other_types(info, axis, options, dropped);
  return KeptLines{{dropped.begin(), dropped.end()}};
}

inline FilePointer without_dropped_lines(FilePointer file, const ReadOptions& options) {
  KeptLines rows = lines_to_keep(file->info_to_amend(), Axis::rows, options);
  KeptLines cols = lines_to_keep(file->info_to_amend(), Axis::cols, options);
  if (rows.dropped() + cols.dropped() == 0) return file;
  return std::make_shared<SubsetFile>(std::move(file), std::move(rows), std::move(cols));
}

/// Labels are read when they are asked for, and must then still be those of the matrix.
inline void vouch_for_labels(MatrixInfo& info) {
  for (LabelSource* source : {&info.rows.labels, &info.cols.labels}) {
    if (!*source) continue;
    *source = [stored = *source, stamp = info.stamp](Range range) {
      stamp.check();
      return stored(range);
    };
  }
}

/// Looks at the first labels only.
inline void warn_of_encoding(MatrixInfo& info) {
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    const LabelSource& source = info.along(axis).labels;
    if (!source) continue;
    for (const std::string& label : source({0, std::min<Index>(info.shape.along(axis), 256)})) {
      if (as_utf8(label) == label) continue;
      info.warnings.push_back(text("the label ", excerpt(as_utf8(label)), " is not UTF-8: give ",
                                   option("encoding"), ", such as ", option("encoding", "CP1252")));
      return;
    }
  }
}

}  // namespace dnmf::detail
