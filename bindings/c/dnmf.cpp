// libdnmf: the C door onto the run-time layer.
#include "arguments.hpp"

#include <dnmf/comm/mpi.hpp>

#include <dlfcn.h>

using namespace dnmf;
using namespace dnmf::detail::c;
using dnmf::detail::refuse;
using dnmf::detail::together;

namespace {

/// Empty in a build without CUDA.
std::filesystem::path cuda_module() {
#ifdef DNMF_CUDA_MODULE  // from this library's folder
  if (Dl_info self{}; ::dladdr(reinterpret_cast<void*>(&cuda_module), &self) != 0) {
    return std::filesystem::path{self.dli_fname}.parent_path() / DNMF_CUDA_MODULE;
  }
#endif
  return {};
}

MPI_Comm from_fortran(int handle) {
  int started = 0, ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (started == 0 || ended != 0) refuse("MPI must be running to make a context of a communicator");
  MPI_Comm comm = MPI_Comm_f2c(handle);
  if (comm == MPI_Comm{}) refuse(handle, " is not the handle of a communicator");
  return comm;
}

/// Collective.
void check_same(const AnyCommunicator& comm, int mine, const char* what) {
  const Index least = -detail::max_of<Index>(comm, -Index{mine});
  if (detail::max_of<Index>(comm, mine) != least) refuse("the processes' ", what, " differ");
}

/// Collective. `wrap`, with the partition that a C constant names.
template <std::copyable View>
dnmf_matrix wrapped(const AnyCommunicator& comm, int sharing, const View& mine) {
  const int size = comm.size();
  check_same(comm, sharing, "sharings");
  if (sharing == DNMF_WHOLE) return {together(comm, [&] { return LabelledMatrix{mine}; })};
  const int rows = sharing == DNMF_BY_ROWS ? size : sharing == DNMF_BY_COLUMNS ? 1 : sharing;
  if (rows < 1 || size % rows != 0) {
    refuse("the sharing must be DNMF_WHOLE, DNMF_BY_ROWS, DNMF_BY_COLUMNS or a divisor of ", size,
           ", not ", sharing);
  }
  return {wrap(comm, mine, GridPartition{rows, size / rows})};
}

/// Collective.
template <Scalar T>
dnmf_matrix numbered(const AnyCommunicator& comm, Numbering numbering, const AnyMatrix<T>& mine) {
  const detail::BlockReader<T> reader{mine};
  const bool is_sparse = detail::max_of<Index>(comm, reader.is_sparse() ? 1 : 0) > 0;
  together(comm, [&] {
    if (mine.comm().size() == 1 && reader.is_sparse() == is_sparse) return;
    refuse("global numbers need blocks that are all dense or all sparse, made with DNMF_WHOLE");
  });
  // Integers are widened in the slot, and unsorted indices are sorted there.
  const auto followed = [&]<std::copyable View>(View) {
    const auto ordered = numbering.follow<T>([comm, mine, slot = BatchSlot<T>{}]() mutable {
      return together(comm, [&] {
        return std::get<View>(detail::BlockReader<T>{mine}.read(mine.block(), slot));
      });
    });
    using Local = std::remove_cvref_t<decltype(ordered.local())>;
    return dnmf_matrix{NumberedMatrix<Local>{ordered, numbering}};
  };
  return is_sparse ? followed(SparseView<T>{}) : followed(DenseView<const T>{});
}

int set(dnmf_settings* settings, const char* name, const Settings::Value& value) {
  return guarded(
      [&] { given(settings, "settings handle")->value.set(given(name, "name"), value); });
}

/// Collective.
template <std::invocable<const Dataset&, const Settings&> Solve>
int solved(const dnmf_dataset* dataset, const dnmf_settings* settings, dnmf_model** model,
           const Solve& solve) {
  return handed_over(model, [&] {
    const Dataset& data = given(dataset, "dataset")->value;
    return dnmf_model{solve(data, settings_of(settings)), data.context().comm};
  });
}

/// One of a model's matrices, as a C constant names it.
struct Part {
  explicit Part(int constant) {
    constexpr std::array names{"W",     "H",      "W_low",      "W_high",
                               "H_low", "H_high", "row_errors", "column_errors"};
    const bool is_extra = constant > DNMF_H && constant <= DNMF_COLUMN_ERRORS;
    if (!is_extra) factor_axis(constant);
    name = names.at(constant - DNMF_W);
  }

  /// The axis that processes share it out by.
  Axis axis() const { return name.starts_with('H') ? Axis::cols : Axis::rows; }

  /// Calls use(DenseMatrix<T>) on it.
  template <std::invocable<const DenseMatrix<float>&> Use>
  void with(const Model& model, const Use& use) const {
    const auto as = [&]<Scalar T>(T) {
      use(name == "W" ? model.w<T>() : name == "H" ? model.h<T>() : model.extra<T>(name));
    };
    model.settings().text("precision") == "float64" ? as(double{}) : as(float{});
  }

  std::string_view name;
};

/// A caller's array, which may be null if it is empty.
template <class T>
  requires std::is_arithmetic_v<T>
std::span<T> list_of(T* first, std::int64_t count, const char* what) {
  if (count < 0) refuse("the ", what, " can't have ", count, " entries");
  return std::span<T>(count > 0 ? given(first, what) : first, count);
}

}  // namespace

const char* dnmf_version() { return DNMF_VERSION; }

const char* dnmf_message() { return last_message().c_str(); }

int dnmf_context_create(dnmf_context** context) {
  return handed_over(context, [] { return dnmf_context{{.cuda_module = cuda_module()}}; });
}

int dnmf_context_create_fortran(int communicator, dnmf_context** context) {
  return handed_over(context, [&] {
    return dnmf_context{
        {.comm = MpiCommunicator{from_fortran(communicator)}, .cuda_module = cuda_module()}};
  });
}

int dnmf_context_on_message(dnmf_context* context, dnmf_message_hook hook, void* user) {
  return guarded([&] {
    auto& place = given(context, "context")->value.message = nullptr;
    if (hook == nullptr) return;
    place = [=](const Message& line) {
      using enum Message::Kind;
      const int kind = line.kind == answer ? DNMF_ANSWER
                       : line.kind == note ? DNMF_NOTE
                                           : DNMF_WARNING;
      hook(user, kind, detail::printable(line.text).c_str());
    };
  });
}

int dnmf_context_on_progress(dnmf_context* context, dnmf_progress_hook hook, void* user) {
  return guarded([&] {
    auto& place = given(context, "context")->value.progress = nullptr;
    if (hook == nullptr) return;
    place = [=](const RunStatus& now) {
      const Progress fit = now.fit.value_or(Progress{});
      return now.text.empty() ||
             hook(user, now.fraction, fit.iteration, fit.loss.value_or(NAN)) == 0;
    };
  });
}

int dnmf_context_on_interrupt(dnmf_context* context, dnmf_interrupt_hook hook, void* user) {
  return guarded([&] {
    auto& place = given(context, "context")->value.interrupted = nullptr;
    if (hook != nullptr) place = [=] { return hook(user) != 0; };
  });
}

void dnmf_context_destroy(dnmf_context* context) { delete context; }

int dnmf_settings_create(dnmf_settings** settings) {
  return handed_over(settings, [] { return dnmf_settings{}; });
}

int dnmf_set(dnmf_settings* settings, const char* name, const char* text) {
  return set(settings, name, text ? text : "");
}

int dnmf_set_integer(dnmf_settings* settings, const char* name, int64_t value) {
  return set(settings, name, value);
}

int dnmf_set_real(dnmf_settings* settings, const char* name, double value) {
  return set(settings, name, value);
}

int dnmf_set_matrix(dnmf_settings* settings, const char* name, const dnmf_matrix* matrix) {
  const int status = guarded([&] { given(matrix, "matrix"); });
  return status == DNMF_OK ? set(settings, name, matrix->value) : status;
}

void dnmf_settings_destroy(dnmf_settings* settings) { delete settings; }

int dnmf_matrix_dense(const dnmf_context* context, int sharing, int order, int64_t rows,
                      int64_t cols, int type, const void* values, int64_t leading,
                      dnmf_matrix** matrix) {
  return handed_over(matrix, [&] {
    const AnyCommunicator& comm = given(context, "context")->value.comm;
    const Array mine{order, {rows, cols}, type, const_cast<void*>(values), leading};
    check_same(comm, type, "types of values");
    return mine.visit(
        comm, [&](auto view) { return wrapped(comm, sharing, view.as_const()); }, stored_type_of);
  });
}

int dnmf_matrix_sparse(const dnmf_context* context, int sharing, int order, int64_t rows,
                       int64_t cols, int offset_type, const void* offsets, int index_type,
                       const void* indices, int type, const void* values, int base,
                       dnmf_matrix** matrix) {
  return handed_over(matrix, [&] {
    const AnyCommunicator& comm = given(context, "context")->value.comm;
    const auto as = [&]<StoredElement T, std::integral Offset, std::integral Position>(T, Offset,
                                                                                       Position) {
      return wrapped(comm, sharing,
                     CompressedView{rows, cols, static_cast<const Offset*>(offsets),
                                    static_cast<const Position*>(indices),
                                    static_cast<const T*>(values), major_axis(order), base});
    };
    const auto types = together(comm, [&] {
      major_axis(order);
      return std::tuple{stored_type_of(type), integer_of(offset_type), integer_of(index_type)};
    });
    check_same(comm, type, "types of values");
    return std::visit(as, std::get<0>(types), std::get<1>(types), std::get<2>(types));
  });
}

int dnmf_matrix_numbered(const dnmf_context* context, const dnmf_matrix* own, int axis,
                         int64_t count, const int64_t* ids, dnmf_matrix** matrix) {
  return handed_over(matrix, [&] {
    const AnyCommunicator& comm = given(context, "context")->value.comm;
    const auto numbers = together(comm, [&] { return list_of(ids, count, "list of numbers"); });
    const Numbering numbering = label_axis(axis) == Axis::rows
                                    ? Numbering{comm, RowIds{numbers}}
                                    : Numbering{comm, ColumnIds{numbers}};
    return std::visit([&](const auto& mine) { return numbered(comm, numbering, mine); },
                      given(own, "matrix")->value.entries());
  });
}

int dnmf_matrix_set_labels(dnmf_matrix* matrix, int axis, int64_t count,
                           const char* const* labels) {
  return guarded([&] {
    LabelledMatrix& held = given(matrix, "matrix")->value;
    const Axis along = label_axis(axis);
    const Index lines =
        std::visit([&](const auto& a) { return a.shape().along(along); }, held.entries());
    if (count != lines) {
      refuse("there are ", count, " labels for ", lines,
             along == Axis::rows ? " rows" : " columns");
    }
    std::vector<std::string> list(count);
    for (Index n = 0; n < count; ++n) list[n] = given(given(labels, "list of labels")[n], "label");
    held = held.with_labels(along, labels_from(std::move(list)));
  });
}

void dnmf_matrix_destroy(dnmf_matrix* matrix) { delete matrix; }

int dnmf_dataset_open(const dnmf_context* context, const char* path, const dnmf_settings* settings,
                      dnmf_dataset** dataset) {
  return handed_over(dataset, [&] {
    return dnmf_dataset{
        {given(context, "context")->value, given(path, "path"), settings_of(settings)}};
  });
}

int dnmf_dataset_create(const dnmf_context* context, const dnmf_matrix* matrix,
                        const dnmf_settings* settings, dnmf_dataset** dataset) {
  return handed_over(dataset, [&] {
    return dnmf_dataset{
        {given(context, "context")->value, given(matrix, "matrix")->value, settings_of(settings)}};
  });
}

int dnmf_dataset_forget_entries(dnmf_dataset* dataset) {
  return guarded([&] { given(dataset, "dataset")->value.forget_entries(); });
}

void dnmf_dataset_destroy(dnmf_dataset* dataset) { delete dataset; }

int dnmf_fit(const dnmf_dataset* dataset, const dnmf_settings* settings, dnmf_model** model) {
  return solved(dataset, settings, model, dnmf::fit);
}

int dnmf_select(const dnmf_dataset* dataset, const dnmf_settings* settings, dnmf_model** model) {
  return solved(dataset, settings, model, dnmf::select);
}

int dnmf_consensus(const dnmf_dataset* dataset, const dnmf_settings* settings, dnmf_model** model) {
  return solved(dataset, settings, model,
                [](const Dataset& data, const Settings& all) { return consensus(data, all); });
}

int dnmf_attribute(const dnmf_dataset* dataset, const dnmf_settings* settings, dnmf_model** model) {
  return solved(dataset, settings, model,
                [](const Dataset& data, const Settings& all) { return attribute(data, all); });
}

int dnmf_bootstrap(const dnmf_model* model, const dnmf_dataset* dataset,
                   const dnmf_settings* settings, dnmf_model** result) {
  return solved(dataset, settings, result, [&](const Dataset& data, const Settings& all) {
    return given(model, "model")->value.bootstrap(data, all);
  });
}

int dnmf_transform(const dnmf_model* model, const dnmf_dataset* dataset,
                   const dnmf_settings* settings, dnmf_model** result) {
  return solved(dataset, settings, result, [&](const Dataset& data, const Settings& all) {
    return given(model, "model")->value.transform(data, all);
  });
}

int dnmf_run(const dnmf_context* context, const char* verb, const dnmf_settings* settings) {
  return guarded(
      [&] { run(given(verb, "verb"), given(context, "context")->value, settings_of(settings)); });
}

int dnmf_model_load(const dnmf_context* context, const char* folder, dnmf_model** model) {
  return handed_over(model, [&] {
    const Context& job = given(context, "context")->value;
    return dnmf_model{Model::load(job, given(folder, "folder")), job.comm};
  });
}

int dnmf_model_save(const dnmf_model* model, const char* folder, const dnmf_settings* settings) {
  return guarded(
      [&] { given(model, "model")->value.save(given(folder, "folder"), settings_of(settings)); });
}

int dnmf_model_shape(const dnmf_model* model, int64_t* rows, int64_t* cols, int64_t* rank) {
  return guarded([&] {
    put(rank, given(model, "model")->value.rank());
    put(rows, model->value.shape().rows);
    put(cols, model->value.shape().cols);
  });
}

int dnmf_model_part(const dnmf_model* model, int factor, int64_t* first, int64_t* count) {
  return guarded([&] {
    const Part part{factor};
    part.with(given(model, "model")->value, [&](const auto& matrix) {
      put(first, matrix.block().along(part.axis()).begin);
      put(count, matrix.block().along(part.axis()).size());
    });
  });
}

int dnmf_model_copy(const dnmf_model* model, int factor, int order, int64_t rows, int64_t cols,
                    int type, void* values, int64_t leading) {
  return guarded([&] {
    const Array to{order, {rows, cols}, type, values, leading};
    const Part part{factor};
    part.with(given(model, "model")->value, [&](const auto& matrix) {
      together(model->comm, [&] {
        if (matrix.block().shape() == to.shape) return;
        refuse("this process's part of ", part.name, " is ", matrix.block().shape(), ", not ",
               to.shape);
      });
      to.visit(model->comm, [&](auto view) { detail::copy(matrix.local().view(), view); });
    });
  });
}

int dnmf_model_number(const dnmf_model* model, const char* name, double* value) {
  return guarded([&] {
    const double number = given(model, "model")->value.number(given(name, "name"));
    put(value, number);
    if (std::isnan(number)) refuse("the model's record has no number '", name, "'");
  });
}

int dnmf_model_record(dnmf_model* model, const char** text) {
  return guarded([&] {
    const std::string record = given(model, "model")->value.record();
    put(text, (model->text = record).c_str());
  });
}

int dnmf_model_label(dnmf_model* model, int axis, int64_t position, const char** text) {
  return guarded([&] {
    const Index count = given(model, "model")->value.shape().along(label_axis(axis));
    if (position < 0 || position >= count) refuse("the model has no such row or column");
    const LabelSource& labels = model->value.labels(label_axis(axis));
    model->text = labels ? labels({position, position + 1}).at(0) : "";
    put(text, model->text.c_str());
  });
}

int dnmf_model_position(const dnmf_model* model, int axis, const char* label, int64_t* position) {
  return guarded([&] {
    put(position,
        given(model, "model")->value.positions(label_axis(axis), {given(label, "label")})[0]);
  });
}

int dnmf_predict(const dnmf_model* model, int64_t count, const int64_t* rows,
                 const int64_t* columns, double* values) {
  return guarded([&] {
    const auto [i, j, to] = together(given(model, "model")->comm, [&] {
      return std::tuple{list_of(rows, count, "list of rows"),
                        list_of(columns, count, "list of columns"),
                        list_of(values, count, "list of values")};
    });
    std::ranges::copy(model->value.predict(i, j), to.begin());
  });
}

int dnmf_recommend(const dnmf_model* model, int64_t row, int64_t excluded_count,
                   const int64_t* excluded, int64_t count, int64_t* columns, double* scores) {
  return guarded([&] {
    const auto [barred, places, to] = together(given(model, "model")->comm, [&] {
      return std::tuple{list_of(excluded, excluded_count, "list of excluded columns"),
                        list_of(columns, count, "list of columns"),
                        list_of(scores, count, "list of scores")};
    });
    std::vector<Recommendation> best = model->value.recommend(row, count, barred);
    best.resize(count);
    std::ranges::transform(best, places.begin(), &Recommendation::column);
    std::ranges::transform(best, to.begin(), &Recommendation::score);
  });
}

void dnmf_model_destroy(dnmf_model* model) { delete model; }

int dnmf_session_create(const dnmf_dataset* dataset, const dnmf_settings* settings,
                        dnmf_session** session) {
  return handed_over(session, [&] {
    const Dataset& data = given(dataset, "dataset")->value;
    return dnmf_session{Session{data, settings_of(settings)}, data.context().comm};
  });
}

int dnmf_session_step(dnmf_session* session, int64_t iterations, int* goes_on) {
  return guarded([&] { put(goes_on, given(session, "session")->value.step(iterations) ? 1 : 0); });
}

int dnmf_session_solve(dnmf_session* session) {
  return guarded([&] { given(session, "session")->value.solve(); });
}

int dnmf_session_refit(dnmf_session* session) {
  return guarded([&] { given(session, "session")->value.refit(); });
}

int dnmf_session_checkpoint(const dnmf_session* session, const char* folder) {
  return guarded([&] { given(session, "session")->value.checkpoint(given(folder, "folder")); });
}

int dnmf_session_progress(const dnmf_session* session, int64_t* iteration, double* loss) {
  return guarded([&] {
    const Progress now = given(session, "session")->value.progress();
    put(iteration, now.iteration);
    put(loss, now.loss.value_or(NAN));
  });
}

int dnmf_session_part(const dnmf_session* session, int factor, int64_t* first, int64_t* count) {
  return guarded([&] {
    const Range mine = given(session, "session")->value.block().along(factor_axis(factor));
    put(first, mine.begin);
    put(count, mine.size());
  });
}

int dnmf_session_copy(const dnmf_session* session, int factor, int order, int64_t rows,
                      int64_t cols, int type, void* values, int64_t leading) {
  return guarded([&] {
    const Session& fit = given(session, "session")->value;
    const bool is_w = factor_axis(factor) == Axis::rows;
    const Array to{order, {rows, cols}, type, values, leading};
    to.visit(session->comm, [&](auto view) { is_w ? fit.copy_w(view) : fit.copy_h(view); });
  });
}

int dnmf_session_model(const dnmf_session* session, dnmf_model** model) {
  return handed_over(
      model, [&] { return dnmf_model{given(session, "session")->value.model(), session->comm}; });
}

void dnmf_session_destroy(dnmf_session* session) { delete session; }

int dnmf_online_create(const dnmf_context* context, int64_t size, const int64_t* ids,
                       const dnmf_settings* settings, dnmf_online** online) {
  return handed_over(online, [&] {
    const Context& job = given(context, "context")->value;
    if (detail::max_of<Index>(job.comm, ids ? 1 : 0) == 0)
      return dnmf_online{{job, size, settings_of(settings)}, job.comm};
    const auto numbers = together(job.comm, [&] { return list_of(ids, size, "list of numbers"); });
    return dnmf_online{{job, RowIds{numbers}, settings_of(settings)}, job.comm};
  });
}

int dnmf_online_add(dnmf_online* online, const dnmf_matrix* piece, int order, int64_t rows,
                    int64_t cols, int type, void* values, int64_t leading) {
  return guarded([&] {
    Online& fit = given(online, "online fit")->value;
    const LabelledMatrix& lines = given(piece, "piece")->value;
    // Fortran gives an array that it can't describe as a negative order, which must be refused.
    if (detail::max_of<Index>(online->comm, values != nullptr || order < 0 ? 1 : 0) == 0)
      return fit.add(lines);
    const Array to{order, {rows, cols}, type, values, leading};
    to.visit(online->comm, [&](auto view) { fit.add(lines, view); });
  });
}

int dnmf_online_copy(const dnmf_online* online, int factor, int order, int64_t rows, int64_t cols,
                     int type, void* values, int64_t leading) {
  return guarded([&] {
    const Online& fit = given(online, "online fit")->value;
    if (factor_axis(factor) == fit.adds()) refuse("an online fit keeps only the other factor");
    const Array to{order, {rows, cols}, type, values, leading};
    to.visit(online->comm, [&](auto view) { fit.copy_modes(view); });
  });
}

int dnmf_online_progress(const dnmf_online* online, int64_t* lines, double* relative_error) {
  return guarded([&] {
    put(lines, given(online, "online fit")->value.lines());
    put(relative_error, online->value.relative_error());
  });
}

int dnmf_online_checkpoint(const dnmf_online* online, const char* folder) {
  return guarded([&] { given(online, "online fit")->value.checkpoint(given(folder, "folder")); });
}

int dnmf_online_resume(dnmf_online* online, const char* folder, int* found) {
  return guarded([&] {
    put(found, given(online, "online fit")->value.resume(given(folder, "folder")) ? 1 : 0);
  });
}

void dnmf_online_destroy(dnmf_online* online) { delete online; }
