// Opens and reads matrices, in every format.
#pragma once

#include <dnmf/io/read.hpp>
#include <dnmf/matrix/resplit.hpp>
#include <dnmf/objective/graph.hpp>
#include <dnmf/runtime/data/open_matrix.hpp>
#include <dnmf/runtime/data/sources.hpp>

namespace dnmf::detail {

/// Collective. A matrix of the caller's in a layout. It is copied only if it is shared out in
/// another way, or if it is sparse and its lines must be cut.
template <Scalar T>
AnyMatrix<T> in_layout(const AnyCommunicator& comm, const AnyMatrix<T>& a, const Layout& layout) {
  if (a.layout().is_cut(Axis::rows) || a.layout().is_cut(Axis::cols)) {
    return {comm, layout, a.layout() == layout ? a.local() : resplit(a, layout).local()};
  }
  const auto my_part = [&]() -> AnyBlock<T> {
    const Block mine = layout.block(comm.rank());
    if (const auto* dense = std::get_if<DenseBlock<T>>(&a.local())) {
      return DenseBlock<T>{dense->view().slice(mine)};
    }
    if (is_held_narrow(BlockReader<T>{a})) return narrow_part<T>(a, mine);
    const auto* sparse = std::get_if<SparseBlock<T>>(&a.local());
    if (sparse == nullptr) return a.local();
    BatchSlot<T> slot;
    const SparseView<T> part = cut(sparse->view(), mine, slot);
    return SparseBlock<T>{part, slot.storage()};
  };
  return {comm, layout, together(comm, my_part)};
}

/// The same block with no claim on its memory, so that nothing scales it in place.
template <Scalar T>
AnyMatrix<T> read_only(const AnyMatrix<T>& a) {
  const auto unowned = [&]<LocalBlock B>(const B& block) -> AnyBlock<T> {
    if constexpr (std::same_as<B, StreamedBlock<T>>) {
      return block;
    } else {
      return B{block.view(), {{std::make_shared<B>(block), nullptr}, 0}};
    }
  };
  using Blocks = std::variant<DenseBlock<T>, SparseBlock<T>, StreamedBlock<T>>;
  return {a.comm(), a.layout(), std::visit(unowned, static_cast<const Blocks&>(a.local()))};
}

DNMF_INLINE OpenMatrix::OpenMatrix(const std::filesystem::path& path, const ReadOptions& options)
    : OpenMatrix(open_matrix(path, options)) {}

DNMF_INLINE OpenMatrix::OpenMatrix(const AnyCommunicator& comm, const LabelledMatrix& matrix,
                                   const std::string& name)
    : memory_(matrix),
      info_{.name = name,
            .format = "memory",
            .seekable = true,
            .single = matrix.entries().index() == 0,
            .rows = {.labels = matrix.labels(Axis::rows)},
            .cols = {.labels = matrix.labels(Axis::cols)}} {
  const auto describe = [&]<Scalar T>(const AnyMatrix<T>& a) {
    const auto shapes = gather_all(comm, a.shape());
    together(comm, [&] {
      const bool is_shared_out = a.comm().size() == comm.size() && a.comm().rank() == comm.rank();
      if (a.comm().size() > 1 && !is_shared_out) {
        refuse(name, " is shared out among other processes than those of the context");
      }
      if (a.shape() != shapes[0])
        refuse(name, " is ", a.shape(), " here and ", shapes[0], " there");
      if (a.shape().size() == 0) refuse(name, " is empty: it is ", a.shape());
      for (const Axis axis : {Axis::rows, Axis::cols}) {
        labels(axis, {a.shape().along(axis) - 1, a.shape().along(axis)});  // throws for too few
      }
    });
    const BlockReader<T> reader{a};
    const bool holds = !a.block().empty();
    std::array<Index, 3> sums{holds && reader.is_sparse(), holds && reader.major() == Axis::cols,
                              reader.entries(a.block())};
    sum_in_place(a.comm(), sums);
    info_.shape = a.shape();
    info_.sparse = sums[0] > 0;
    info_.major = sums[1] > 0 ? Axis::cols : Axis::rows;
    info_.entries = sums[2];
    if (const NarrowType type = reader.narrow_type()) {
      info_.narrow = NumberType{type.is_signed ? 'i' : 'u', type.bytes};
    }
  };
  std::visit(describe, matrix.entries());
}

DNMF_INLINE std::optional<Layout> OpenMatrix::own_layout() const {
  if (file_) return std::nullopt;
  const Layout layout = std::visit([](const auto& a) { return a.layout(); }, memory_->entries());
  return layout.is_cut(Axis::rows) || layout.is_cut(Axis::cols) ? std::optional{layout}
                                                                : std::nullopt;
}

DNMF_INLINE bool OpenMatrix::is_borrowed(Index scalar_bytes) const {
  const auto is_held = [&]<Scalar T>(const AnyMatrix<T>& a) {
    if (is_held_narrow(BlockReader<T>{a})) return true;
    const auto* block = std::get_if<StreamedBlock<T>>(&a.local());
    return size_of<T> == scalar_bytes &&
           (block == nullptr || dynamic_cast<const OnDevice*>(&block->source()) != nullptr);
  };
  return memory_ && std::visit(is_held, memory_->entries());
}

template <Scalar T>
AnyMatrix<T> OpenMatrix::stream(const AnyCommunicator& comm, const Reach& reach) const {
  if (file_) {
    return stream_in_layout<T>(comm, file_, reach.layout, reach.major,
                               {reach.memory, reach.scratch});
  }
  const auto converted = [&]<Scalar From>(const AnyMatrix<From>& given) -> AnyMatrix<T> {
    const AnyMatrix<From> a = in_layout(comm, given, reach.layout);
    if constexpr (std::same_as<From, T>) {
      return read_only(a);
    } else {
      return in_precision<T>(a);
    }
  };
  return std::visit(converted, memory_->entries());
}

template <Scalar T>
AnyMatrix<T> OpenMatrix::load(const AnyCommunicator& comm, const Reach& reach,
                              bool streamed) const {
  const Workspace room{reach.memory, reach.scratch};
  if (file_ && streamed) return stream_file<T>(comm, file_, reach.layout, reach.major, room);
  if (file_) return load_as_stored<T>(comm, *file_, reach.layout, reach.major, room);
  const AnyMatrix<T> a = stream<T>(comm, reach);
  return streamed || is_borrowed(size_of<T>) ? a : held(a);
}

#ifdef DNMF_PRECOMPILED
template AnyMatrix<float> OpenMatrix::stream(const AnyCommunicator&, const Reach&) const;
template AnyMatrix<double> OpenMatrix::stream(const AnyCommunicator&, const Reach&) const;
template AnyMatrix<float> OpenMatrix::load(const AnyCommunicator&, const Reach&, bool) const;
template AnyMatrix<double> OpenMatrix::load(const AnyCommunicator&, const Reach&, bool) const;
#endif

DNMF_INLINE GivenFactor OpenMatrix::as_factor() const {
  const auto read = [self = *this](Block block, DenseView<double> to) {
    if (self.file_) return copy(read_block<double>(*self.file_, block).view(), to);
    const auto from_memory = [&]<Scalar T>(const AnyMatrix<T>& a) {
      if (!block.empty() && block.overlap(a.block()) != block) {
        refuse(self.info_.name, " is not laid out like the matrix: resplit or gather it");
      }
      BlockReader<T> reader{a};
      copy_block(reader, block, to);
    };
    std::visit(from_memory, self.memory_->entries());
  };
  return {shape(), read};
}

DNMF_INLINE void OpenMatrix::for_each_stored(Range rows,
                                             FunctionRef<void(Index, Index, double)> visit) const {
  if (memory_)
    return std::visit([&](const auto& a) { Graph{a}.read(rows, visit); }, memory_->entries());
  if (rows.empty()) return;
  PrecisionGuard<double> precision{info_.name};
  const auto block =
      read_sparse_block<double>(*file_, {rows, {0, shape().cols}}, Axis::rows, {}, precision);
  for_each_entry(Batch<double>{block.view()},
                 [&](Index i, Index j, double value) { visit(rows.begin + i, j, value); });
}

/// Names with commas between. One that holds a comma is in double quotes, as in a table.
inline std::vector<std::string> names_in(const std::string& list) {
  std::vector<std::string> names;
  for (CellReader cells{list, ','}; !list.empty() && !cells.done();) {
    names.push_back(cells.next().label());
  }
  return names;
}

DNMF_INLINE ReadOptions read_options(const Settings& settings) {
  const std::map<std::string, char> letters{{"auto", 0},        {"comma", ','}, {"point", '.'},
                                            {"semicolon", ';'}, {"tab", '\t'},  {"blank", ' '},
                                            {"bar", '|'}};
  ReadOptions options{.variable = settings.text("variable"),
                      .transpose = settings.flag("transpose"),
                      .delimiter = letters.at(settings.text("delimiter")),
                      .decimal = letters.at(settings.text("decimal")),
                      .raw_type = settings.text("raw_type"),
                      .raw_major = settings.text("raw_order") == "rows" ? Axis::rows : Axis::cols,
                      .raw_offset = settings.integer("raw_offset"),
                      .row_labels = settings.text("row_labels"),
                      .column_labels = settings.text("column_labels"),
                      .drop_rows = names_in(settings.text("drop_rows")),
                      .drop_columns = names_in(settings.text("drop_columns")),
                      .skip_lines = settings.integer("skip_lines"),
                      .triplets = settings.flag("triplets"),
                      .encoding = settings.text("encoding"),
                      .missing = settings.flag("missing") || hides_entries(settings),
                      .keep_rows = names_in(settings.text("keep_rows")),
                      .keep_columns = names_in(settings.text("keep_columns"))};
  if (const std::string stack = lower_case(settings.text("stack")); stack == "columns") {
    options.stack = {1, 0};
  } else if (stack != "rows") {
    if (!is_digit(stack[0]))
      refuse(option("stack"), " takes rows, columns or a grid such as 2x3, not '", stack, "'");
    std::tie(options.stack.rows, options.stack.cols) = settings.pair("stack", 'x');
  }
  if (!std::holds_alternative<LabelledMatrix>(settings.value("groups"))) {
    options.groups = settings.text("groups");
  }
  options.stack_by_position = settings.text("match") == "position";
  if (settings.has("feature_axis")) options.feature_axis = settings.integer("feature_axis");
  if (settings.text("header") != "auto") options.header = settings.text("header") == "yes";
  if (settings.has("label_columns")) options.label_columns = settings.integer("label_columns");
  if (settings.has("raw_shape")) {
    const auto [rows, cols] = settings.pair("raw_shape", 'x');
    options.raw_shape = Shape{rows, cols};
  }
  return options;
}

inline constexpr const char* only_for_convert =
    " (only dnmf convert applies such options to this file)";

/// Collective. Opens a file that goes with the input, such as a mask or a catalogue. The options
/// that describe the input are not meant for it, but one of the input's shape may well have been
/// saved in the same way, and is read with them if it can't be read without.
inline FilePointer open_beside(const AnyCommunicator& comm, const std::filesystem::path& path,
                               ReadOptions own, const ReadOptions& of_input, bool has_same_shape) {
  // It must keep in step with the input, so it loses no line that is empty or that the input keeps.
  own.missing = true;
  own.keep_rows = of_input.keep_rows;
  own.keep_rows.insert(own.keep_rows.end(), of_input.keep_columns.begin(),
                       of_input.keep_columns.end());
  own.keep_columns = own.keep_rows;
  if (has_same_shape) own.groups = of_input.groups;
  if (has_same_shape && agree_on_files(comm, path).size() > 1) {
    own.stack = of_input.stack;
    own.stack_by_position = of_input.stack_by_position;
  }
  ReadOptions alike = own;
  alike.header = of_input.header;
  alike.label_columns = of_input.label_columns;
  alike.delimiter = of_input.delimiter;
  alike.decimal = of_input.decimal;
  alike.skip_lines = of_input.skip_lines;
  alike.triplets = of_input.triplets;
  alike.feature_axis = of_input.feature_axis;
  alike.encoding = of_input.encoding;

  std::string reason;
  const auto attempt = [&](const ReadOptions& options) -> FilePointer {
    try {
      return turned_as_asked(open_upright(comm, path, options), options);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::input) throw;
      if (&options == &own) reason = error.what();
      return nullptr;
    }
  };
  const bool may_be_cube = has_same_shape && alike.feature_axis;
  FilePointer file = may_be_cube ? attempt(alike) : nullptr;
  if (file && file->info().unfolded) return file;
  if (auto by_itself = attempt(own)) return by_itself;
  if (has_same_shape && !may_be_cube) file = attempt(alike);
  if (file) return file;
  refuse(reason, reason.find('`') == std::string::npos ? "" : only_for_convert);
}

DNMF_INLINE std::optional<OpenMatrix> open_setting(const Context& context, const Settings& settings,
                                                   std::string_view name,
                                                   const ReadOptions& options) {
  if (!settings.has(name)) return std::nullopt;
  const Settings::Value value = settings.value(name);
  if (const auto* matrix = std::get_if<LabelledMatrix>(&value)) {
    OpenMatrix given{context.comm, *matrix, name == "input" ? "the matrix" : option(name)};
    // A dataset refreshes its own matrices whenever it reads them.
    if (settings.about(name).topic != Setting::Topic::input) given.refresh();
    return given;
  }
  const bool is_input = name == "input";
  const std::string path = settings.text(name);
  OpenMatrix file{is_input ? open_matrix(context.comm, path, options)
                           : open_beside(context.comm, path, options, read_options(settings),
                                         settings.about(name).topic == Setting::Topic::input)};
  together(context.comm, [&] {
    for (const std::string& warning : file.info().warnings) {
      context.warn(file.info().name + ": " + warning + (is_input ? "" : only_for_convert));
    }
    for (const std::string& note : file.info().notes) {
      if (!is_input && note.starts_with("left out")) context.note(file.info().name + ": " + note);
    }
  });
  return file;
}

}  // namespace dnmf::detail
