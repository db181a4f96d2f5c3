// The verbs predict and recommend, which write a model's estimates for the lines of a file.
#pragma once

#include <dnmf/io/writing/text.hpp>
#include <dnmf/runtime/data/dataset_state.hpp>
#include <dnmf/runtime/data/writing.hpp>
#include <dnmf/runtime/model/predictions.hpp>
#include <dnmf/runtime/settings/placement.hpp>

namespace dnmf::detail {

/// The lines of an input along one axis, with their places in a model.
class AskedLines {
 public:
  /// They are matched by name where both have labels. Throws if none is the model's.
  AskedLines(const Context& context, const Model& model, const MatrixInfo& input, Axis axis,
             bool by_name)
      : names(Naming::labels(input.along(axis).labels, {0, input.shape.along(axis)})) {
    const Index count = std::ssize(names), known = model.shape().along(axis);
    const bool has_labels = input.along(axis).labels && model.labels(axis);
    if (!has_labels || !by_name) {
      if (axis == Axis::cols && count != known && count == model.input_columns()) {
        places.assign(count, unknown_line);
        for (Index place = 0; const Index kept : model.kept_columns()) places[kept] = place++;
        context.warn(text("the model's ", option("prepare"), " dropped ", count - known,
                          " of these columns, and it takes its mean column for them"));
        return;
      }
      if (count != known) {
        refuse(input.name, " has ", count, " ", line_name(axis), "s, but the model has ", known,
               "; only inputs that both have labels are matched by name");
      }
      places.resize(count);
      std::iota(places.begin(), places.end(), 0);
      return;
    }
    places = model.positions(axis, names);
    const Index unknown = std::ranges::count(places, unknown_line);
    if (unknown == 0) return;
    const std::string first =
        excerpt(names[std::ranges::find(places, unknown_line) - places.begin()]);
    if (unknown == count) {
      refuse("the model has none of the ", line_name(axis), "s of ", input.name, ", such as ",
             first);
    }
    context.warn(text("the model lacks ", unknown, " of the ", count, " ", line_name(axis),
                      "s, such as ", first, ", and takes its mean ", line_name(axis), " for them"));
  }

  std::vector<std::string> names;
  std::vector<Index> places;
};

/// Answers for the entries of an input, on one process, a batch of rows at a time.
class EntryQuestions {
 public:
  EntryQuestions(const Context& alone, const Settings& settings)
      : model_(load_model(alone, settings.text("model"), settings, {})),
        data_(alone, settings.text("input"), reading(settings)),
        input_(data_.state().input),
        rows_(alone, model_, input_.info(), Axis::rows, settings.text("match") == "name"),
        cols_(alone, model_, input_.info(), Axis::cols, settings.text("match") == "name"),
        budget_{memory_cap(alone, settings), settings.text("scratch")} {}

  /// A line for each entry that the input stores, known or not.
  void predict(TextWriter& out) const {
    out << "row,column,prediction\n";
    for_each_row([&](const Line<float>& line) {
      std::vector<Index> columns(line.size);
      for (Index e = 0; e < line.size; ++e) columns[e] = cols_.places[line.place(e).second];
      const std::vector<double> estimates =
          model_.predict(std::vector<Index>(line.size, rows_.places[line.number]), columns);
      for (Index e = 0; e < line.size; ++e) {
        write(out, line.number, cols_.names[line.place(e).second], estimates[e]);
      }
    });
  }

  /// For each row, the best columns among those that the input has nothing for.
  void recommend(TextWriter& out, Index count) const {
    out << "row,column,score\n";
    const bool knows_zeros =
        model_.settings().flag("missing") || model_.settings().flag("observed_only");
    for_each_row([&](const Line<float>& line) {
      std::vector<Index> known;
      for (Index e = 0; e < line.size; ++e) {
        const bool is_known = line.values[e] > 0 || (knows_zeros && line.values[e] == 0);
        if (is_known) known.push_back(cols_.places[line.place(e).second]);
      }
      for (const auto [column, score] : model_.recommend(rows_.places[line.number], count, known)) {
        write(out, line.number, name_of(column), score);
      }
    });
  }

 private:
  /// Pairs are read as the model's own were, unless the call says.
  Settings reading(Settings settings) const {
    const Json input = model_.state().record.value("input", Json::object());
    const auto ending = [](const std::filesystem::path& path) { return path.extension(); };
    if (ending(input.value("path", "")) == ending(settings.text("input"))) {
      for (const char* name : {"triplets", "transpose"}) {
        if (!settings.is_set(name) && input.value(name, false)) settings.set(name, true);
      }
    }
    return settings.set("missing", true);
  }

  void for_each_row(FunctionRef<void(const Line<float>&)> visit) const {
    const Layout whole = RowPartition{}.layout(input_.shape(), 1);
    BlockReader<float> reader{input_.stream<float>(
        SelfCommunicator{}, {whole, Axis::rows, budget_.memory, budget_.scratch})};
    const Index width = input_.shape().cols;
    const Index entries = reader.entries(reader.block()) / input_.shape().rows + 1;
    BatchSlot<float> read, turned;
    for_each_piece(
        {0, input_.shape().rows}, budget_.piece_bytes() / (8 * entries) + 1, [&](Range rows) {
          const Block where{rows, {0, width}};
          Batch<float> batch = reader.read(where, read);
          if (const auto* sparse = std::get_if<SparseView<float>>(&batch)) {
            if (sparse->major() == Axis::cols) batch = recompress(*sparse, turned);
          } else {
            copy_batch(batch, turned.dense(where.shape()));
            batch = turned.dense(where.shape()).as_const();
          }
          for_each_line<float>(batch, where, 1, [&](int, const Line<float>& line) { visit(line); });
        });
  }

  /// A column with no label is named by its place in the model's input.
  std::string name_of(Index column) const {
    const LabelSource& labels = model_.labels(Axis::cols);
    const Index place = labels || kept_.empty() ? column : kept_[column];
    return Naming::labels(labels, {place, place + 1})[0];
  }

  void write(TextWriter& out, Index row, const std::string& column, double value) const {
    out << label_cell(rows_.names[row]) << ',' << label_cell(column) << ',';
    (is_double(model_.settings()) ? out << value : out << static_cast<float>(value)) << '\n';
  }

  Model model_;
  Dataset data_;
  const OpenMatrix& input_;
  AskedLines rows_;
  AskedLines cols_;
  Budget budget_;
  /// It is empty unless the input has columns that the model dropped.
  std::vector<Index> kept_ =
      input_.shape().cols == model_.input_columns() ? model_.kept_columns() : std::vector<Index>{};
};

DNMF_INLINE void answer_for_entries(const Context& context, const Settings& settings) {
  const std::filesystem::path path = settings.text("output");
  if (path.extension() != ".csv") refuse(option("output"), " must end in .csv");
  protect_inputs(context, settings, "output");
  among_writers(context, path, [&](const Context& alone) {
    const EntryQuestions questions{alone, settings};
    SharedFile draft{alone.comm, path};
    TextWriter out{draft.file(), false};
    settings.verb() == "predict" ? questions.predict(out)
                                 : questions.recommend(out, settings.integer("top"));
    out.finish();
    draft.sync();
    draft.publish();
    alone.note("wrote " + path.string());
  });
}

}  // namespace dnmf::detail
