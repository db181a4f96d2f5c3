// What is behind a Dataset.
#pragma once

#include <dnmf/prepare/statistics.hpp>
#include <dnmf/runtime/data/alignment.hpp>
#include <dnmf/runtime/data/dataset.hpp>
#include <dnmf/runtime/data/open_matrix.hpp>
#include <dnmf/runtime/json.hpp>
#include <dnmf/runtime/settings/options.hpp>
#include <dnmf/runtime/settings/placement.hpp>

namespace dnmf::detail {

/// The fit that a matrix is loaded for.
struct LoadRequest {
  Method method;
  Job job;
  GivenInputs given{};
  bool follows_changes = false;  ///< whether the caller may change the entries in its memory
};

/// A matrix that is ready to be solved.
template <Scalar T>
struct Loaded {
  PreparedMatrix<T> matrix;
  std::shared_ptr<const AnyBackend> backend;
  Alignment alignment;
  bool is_borrowed = false;  ///< whether the solver reads the caller's own memory
  bool has_gaps = false;     ///< whether any entry is unknown
  double seconds = 0;        ///< that reading took
  Index known_entries = 0;
};

/// What holding a prepared matrix would take.
struct ViewSize {
  Layout layout;
  bool sparse = false;
  Axis major = Axis::rows;
  Index bytes = 0;        ///< of this process's block
  Index input_bytes = 0;  ///< that are held beside it while it is made
};

struct Reading {
  Reach reach;
  bool streamed = true;                     ///< whether the input is
  FunctionRef<bool(const ViewSize&)> fits;  ///< whether the prepared matrix may be held
  DeviceRoom gpu{};  ///< where a matrix that lies on it may be prepared there
};

template <Scalar T>
struct ViewedMatrix {
  AnyMatrix<T> a;
  std::optional<AnyMatrix<T>> weights{};  ///< laid out like it
  Alignment alignment{};
  Index bytes_held = 0;   ///< that count against the cap
  bool is_input = false;  ///< whether nothing was done to the input
};

class DatasetState {
  Stopwatch clock_;  // first, so that it times the opening

 public:
  /// Collective. Opens the setting `input`.
  DatasetState(const Context& job, const Settings& given);

  Context context;
  Settings settings;
  OpenMatrix input;
  std::optional<OpenMatrix> mask;
  std::optional<OpenMatrix> weights;  ///< or the uncertainties that they come from
  RowGroups groups;

  bool has_uncertainties() const { return settings.has("uncertainties"); }

  /// The settings of one call: those given to it, over those of the dataset that its verb takes.
  Settings settings_for(std::string_view verb, const Settings& given) const;

  /// The sparse matrix that stores every known entry, if there is one: the input, or else a mask or
  /// weights. The fit then sees only those entries.
  const OpenMatrix* pattern(const Settings& asked) const;
  /// Without such a pattern, a mask or weights make the matrix dense.
  bool is_sparse(const Settings& asked) const {
    return pattern(asked) != nullptr || (input.info().sparse && !mask && !weights);
  }
  /// Even, unless the caller has shared the matrix out.
  Layout layout(const Settings& asked) const;
  /// What the first block will ask of a process, before it is read. Entries are taken to be spread
  /// evenly.
  Workload expected_workload(const Settings& asked, const Layout& in) const;

  /// Collective. The matrix, matched with the other inputs, masked and prepared. It is not kept.
  template <Scalar T>
  ViewedMatrix<T> read(const Context& readers, const Settings& asked, const GivenInputs& given,
                       const Reading& reading) const;

  /// Collective. Reads the matrix, or streams it if it doesn't fit beside what the runs need, and
  /// prepares it. The result is kept for the next call that would arrive at the same.
  template <Scalar T>
  Loaded<T> load(const Settings& asked, const LoadRequest& request);

  void forget_entries() { loaded_ = {}; }

 private:
  /// Collective. Opens the backend and finds the cap, unless those of the last call serve.
  void place(const Settings& asked, const Workload& work);

  /// Collective. The input's lines that are kept, with its unknown entries NaN or absent.
  template <Scalar T>
  MatrixView<T> known_entries(const Context& readers, const Settings& asked,
                              const Alignment& aligned, const Reading& reading) const;

  /// Collective. The mask or the weights, as a view that has the lines and the layout of another.
  template <Scalar T>
  MatrixView<T> view_beside(const MatrixView<T>& view, const OpenMatrix& other,
                            const LinePicks& picks, Axis major) const;

  /// Collective. Adds a model's steps to a view, or learns those that were asked for.
  template <Scalar T>
  std::vector<PrepareStep> prepare(const Context& readers, MatrixView<T>& view,
                                   std::vector<PrepareStep> steps, const Learning& how,
                                   const GivenInputs& given) const;

  /// Collective. Matches a call's inputs with a matrix that an earlier call has read. It returns
  /// false if they need another.
  bool realign(const Settings& asked, const GivenInputs& given, Alignment& alignment) const;

  double opening_seconds_ = 0;
  std::string placement_key_;
  std::shared_ptr<const AnyBackend> backend_;
  Index cap_ = 0;
  std::string loaded_key_;
  std::variant<std::monostate, Loaded<float>, Loaded<double>> loaded_;
};

}  // namespace dnmf::detail
