// dnmf._engine: the Python door onto the run-time layer. The package beside it turns Python's
// arguments into these, and keeps every array alive for as long as its matrix is in use.
#include "context.hpp"
#include "matrices.hpp"

#include <dlfcn.h>
#include <omp.h>

using namespace dnmf;
using namespace dnmf::python;
using namespace nb::literals;

namespace {

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

Settings::Value value_of(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::bytes>(value)) return from_bytes(value);
  return nb::cast<LabelledMatrix>(value);
}

/// Each value is a bool, a matrix, or bytes that spell it.
Settings settings_of(const nb::dict& values) {
  Settings settings;
  for (const auto [name, value] : values) {
    settings.set(nb::cast<std::string>(name), value_of(value));
  }
  return settings;
}

nb::list list_of(const std::vector<std::string>& labels) {
  nb::list all;
  for (const std::string& label : labels) all.append(to_bytes(label));
  return all;
}

/// None if there are none.
nb::object labels_of(const LabelSource& labels, Range range) {
  if (!labels) return nb::none();
  return range.empty() ? nb::list{} : list_of(labels(range));
}

Axis axis_of(int axis) { return axis == 0 ? Axis::rows : Axis::cols; }

/// Where this process's part of a matrix begins along an axis, and a NumPy array of that part.
template <Scalar T>
nb::tuple part_of(const DenseMatrix<T>& matrix, int axis) {
  const DenseView<const T> part = matrix.local().view();
  static constexpr T nothing{};
  nb::ndarray<nb::numpy, const T> view{
      part.data != nullptr ? part.data : &nothing,
      {static_cast<std::size_t>(part.rows), static_cast<std::size_t>(part.cols)},
      nb::handle{},
      {part.row_stride, part.col_stride}};
  return nb::make_tuple(matrix.block().along(axis_of(axis)).begin,
                        view.cast(nb::rv_policy::reference).attr("copy")());
}

bool is_double(const Model& model) { return model.settings().text("precision") == "float64"; }

/// That part of W (axis 0), of H, or of the spread of either.
nb::tuple factor_of(const Model& model, int axis, bool spread) {
  const auto as = [&]<Scalar T>(T) {
    return part_of(spread      ? model.spread<T>(axis_of(axis))
                   : axis == 0 ? model.w<T>()
                               : model.h<T>(),
                   axis);
  };
  return is_double(model) ? as(double{}) : as(float{});
}

nb::tuple extra_of(const Model& model, const std::string& name, int axis) {
  return is_double(model) ? part_of(model.extra<double>(name), axis)
                          : part_of(model.extra<float>(name), axis);
}

using Positions = nb::ndarray<const Index, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Estimates = nb::ndarray<double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void predict_into(const Model& model, const Positions& rows, const Positions& columns,
                  const Estimates& out) {
  const auto found = model.predict({rows.data(), rows.size()}, {columns.data(), columns.size()});
  std::copy_n(found.begin(), std::min(found.size(), out.size()), out.data());
}

std::vector<std::pair<Index, double>> recommended(const Model& model, Index row, Index count,
                                                  const Positions& excluded) {
  std::vector<std::pair<Index, double>> best;
  for (const auto [column, score] :
       model.recommend(row, count, {excluded.data(), excluded.size()})) {
    best.emplace_back(column, score);
  }
  return best;
}

std::vector<Index> positions_of(const Model& model, int axis, const nb::list& labels) {
  std::vector<std::string> wanted;
  for (const nb::handle label : labels) wanted.push_back(from_bytes(label));
  return model.positions(axis_of(axis), wanted);
}

using Matrix = std::optional<LabelledMatrix>;

Model from_parts(const Context& context, const std::vector<Matrix>& matrices,
                 const nb::object& input_labels, const std::vector<Model>& kept_ranks,
                 const std::string& record, const nb::dict& extras) {
  ModelParts parts{.w = matrices.at(0),
                   .h = matrices.at(1),
                   .w_spread = matrices.at(2),
                   .h_spread = matrices.at(3),
                   .input_labels = label_source(input_labels),
                   .kept_ranks = kept_ranks,
                   .record = record};
  for (const auto [name, matrix] : extras) {
    parts.extras.emplace(nb::cast<std::string>(name), nb::cast<LabelledMatrix>(matrix));
  }
  return unlocked([&] { return Model::from_parts(context, parts); });
}

/// A child of a fork would wait for ever for the threads that libgomp keeps, so they are ended
/// first, and come back when they are next needed. That takes OpenMP 5, and another package, such
/// as PyTorch, may have loaded an older libgomp. So the function is looked up, and null if absent.
auto find_thread_pause() {
  using Pause = int (*)(int);
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&omp_get_max_threads), &library) == 0) return Pause{};
  void* const handle = ::dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Pause>(handle ? ::dlsym(handle, "omp_pause_resource_all") : nullptr);
}

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object raised =
        nb::module_::import_("dnmf._messages")
            .attr("exception_for")(error.kind() == Error::Kind::input, to_bytes(error.what()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void add_table(nb::module_& module) {
  using Type = Setting::Type;
  const auto type_name = [](const Setting& row) {
    constexpr std::array names{"flag", "integer", "real", "text", "size", "path", "matrix"};
    static_assert(names.size() == static_cast<std::size_t>(Type::matrix) + 1);
    return names.at(static_cast<std::size_t>(row.type));
  };
  nb::class_<Setting>(module, "Setting")
      .def_ro("name", &Setting::name)
      .def_ro("default", &Setting::default_value)
      .def_ro("verbs", &Setting::verbs)
      .def_ro("help", &Setting::help)
      .def_ro("choices", &Setting::choices)
      .def_prop_ro("type", type_name);
  module.def("all_settings", [] { return all_settings(); });
  module.def("respell", [](const nb::bytes& message, const nb::callable& spell) {
    return to_bytes(respell(from_bytes(message), [&](auto name, auto value) {
      return from_bytes(spell(std::string{name}, to_bytes(value)));
    }));
  });
  nb::class_<Settings>(module, "Settings")
      .def("__init__",
           [](Settings* self, const nb::dict& all) { new (self) Settings{settings_of(all)}; })
      .def("flag", [](const Settings& all, const char* name) { return all.flag(name); })
      .def("integer", [](const Settings& all, const char* name) { return all.integer(name); })
      .def("bytes", [](const Settings& all, const char* name) { return all.bytes(name); });
}

void add_inputs(nb::module_& module) {
  nb::class_<Context>(module, "Context");  // NOLINT(bugprone-unused-raii)
  module.def("context", make_context, "group"_a.none(), "message"_a.none(), "progress"_a.none(),
             "hears_signals"_a, "cuda_module"_a);
  nb::class_<LabelledMatrix>(module, "Matrix")
      .def("labelled", labelled, "rows"_a.none(), "cols"_a.none(), nb::keep_alive<0, 1>());
  module.def("dense", dense_matrix, "context"_a, "shared"_a, "array"_a.noconvert(), Unlocked{},
             nb::keep_alive<0, 3>());
  module.def("sparse", sparse_matrix, "context"_a, "shared"_a, "shape"_a, "by_columns"_a,
             "offsets"_a.noconvert(), "indices"_a.noconvert(), "values"_a.noconvert(), Unlocked{},
             nb::keep_alive<0, 5>(), nb::keep_alive<0, 6>(), nb::keep_alive<0, 7>());
  module.def("streamed", streamed_matrix, nb::keep_alive<0, 3>());
  nb::class_<Dataset>(module, "Dataset")
      .def(nb::init<const Context&, const LabelledMatrix&, Settings>(), Unlocked{},
           nb::keep_alive<1, 3>())
      .def("__init__",
           [](Dataset* self, const Context& context, const nb::bytes& path, const Settings& all) {
             const std::string name = from_bytes(path);
             unlocked([&] { new (self) Dataset{context, std::filesystem::path{name}, all}; });
           })
      .def("row_labels", [](const Dataset& data) {
        return labels_of(data.labels(Axis::rows), {0, data.shape().rows});
      });
}

void add_model(nb::module_& module) {
  const auto labels = [](const Model& model, int axis, Index begin, Index end) {
    return labels_of(model.labels(axis_of(axis)), {begin, end});
  };
  const auto input_labels = [](const Model& model) {
    return labels_of(model.input_labels(), {0, model.input_columns()});
  };
  const auto top = [](const Model& model, int axis, Index count) {
    nb::list all;
    for (const auto& component : unlocked([&] { return model.top(axis_of(axis), count); })) {
      nb::list best;
      for (const auto& one : component) best.append(nb::make_tuple(to_bytes(one.label), one.score));
      all.append(best);
    }
    return all;
  };
  const auto load = [](const Context& context, const nb::bytes& folder, const Settings& settings) {
    return unlocked(
        [&, path = from_bytes(folder)] { return Model::load(context, path, settings); });
  };
  const auto save = [](const Model& model, const nb::bytes& folder, const Settings& settings) {
    unlocked([&, path = from_bytes(folder)] { model.save(path, settings); });
  };
  const auto report = [](const Model& model, const Settings& settings) {
    return to_bytes(unlocked([&] { return model.report(settings); }));
  };
  nb::class_<Model>(module, "Model")
      .def_static("load", load)
      .def_static("from_parts", from_parts, "context"_a, "matrices"_a, "input_labels"_a.none(),
                  "kept_ranks"_a, "record"_a, "extras"_a)
      .def("rank", &Model::rank)
      .def("shape",
           [](const Model& model) { return std::pair{model.shape().rows, model.shape().cols}; })
      .def("setting",
           [](const Model& model, const char* name) { return model.settings().text(name); })
      .def("factor", factor_of)
      .def("extra", extra_of)
      .def("extra_names", &Model::extra_names)
      .def("positions", positions_of)
      .def("predict", predict_into, "rows"_a, "columns"_a, "out"_a.noconvert(), Unlocked{})
      .def("recommend", recommended, Unlocked{})
      .def("bootstrap", &Model::bootstrap, Unlocked{})
      .def("kept_columns", &Model::kept_columns)
      .def("input_columns", &Model::input_columns)
      .def("input_labels", input_labels)
      .def("has_labels",
           [](const Model& model, int axis) { return bool{model.labels(axis_of(axis))}; })
      .def("has_spread", &Model::has_spread)
      .def("kept_ranks", &Model::kept_ranks)
      .def("labels", labels)
      .def("components", [](const Model& model) { return list_of(model.component_names()); })
      .def("top", top)
      .def("record", &Model::record)
      .def("number", [](const Model& model, const char* name) { return model.number(name); })
      .def("transform", &Model::transform, Unlocked{})
      .def("save", save)
      .def("report", report);
}

void add_online(nb::module_& module) {
  const auto copy_modes = [](const Online& fit, const OutArray& out) {
    with_scalar(out.dtype(), [&]<Scalar T>(T) { fit.copy_modes(view_of<T>(out)); });
  };
  const auto checkpoint = [](const Online& fit, const nb::bytes& folder) {
    unlocked([&, path = from_bytes(folder)] { fit.checkpoint(path); });
  };
  const auto resume = [](Online& fit, const nb::bytes& folder) {
    return unlocked([&, path = from_bytes(folder)] { return fit.resume(path); });
  };
  nb::class_<Online>(module, "Online")
      .def(nb::init<const Context&, Index, const Settings&>(), Unlocked{})
      .def(
          "add", [](Online& fit, const LabelledMatrix& piece) { fit.add(piece); }, Unlocked{})
      .def("copy_modes", copy_modes, "out"_a.noconvert(), Unlocked{})
      .def("checkpoint", checkpoint)
      .def("resume", resume);
}

void add_verbs(nb::module_& module) {
  const auto copy_to = [](const Session& session, int axis, const OutArray& out) {
    with_scalar(out.dtype(), [&]<Scalar T>(T) {
      axis == 0 ? session.copy_w(view_of<T>(out)) : session.copy_h(view_of<T>(out));
    });
  };
  nb::class_<Session>(module, "Session")
      .def(nb::init<const Dataset&, const Settings&>(), Unlocked{}, nb::keep_alive<1, 2>())
      .def("step", &Session::step, Unlocked{})
      .def("copy_to", copy_to, "axis"_a, "out"_a.noconvert(), Unlocked{})
      .def("model", &Session::model, Unlocked{});

  using Verb = Model (*)(const Dataset&, const Settings&);
  module.def("fit", static_cast<Verb>(dnmf::fit), Unlocked{});
  module.def("select", static_cast<Verb>(dnmf::select), Unlocked{});
  module.def("consensus", static_cast<Verb>(dnmf::consensus), Unlocked{});
  module.def("attribute", static_cast<Verb>(dnmf::attribute), Unlocked{});
  module.def("convert", dnmf::convert, Unlocked{});
  module.def("generate", dnmf::generate, Unlocked{});
  module.def("info", [](const Dataset& data) { return info(data).json; }, Unlocked{});
  module.def(
      "plan", [](const Dataset& data, const Settings& all) { return plan(data, all).json; },
      Unlocked{});
  module.def(
      "plan", [](const Context& job, const Settings& all) { return plan(job, all).json; },
      Unlocked{});
}

}  // namespace

NB_MODULE(_engine, module) {
  nb::set_leak_warnings(false);  // a user's global model is no leak
  nb::register_exception_translator(translate);
  module.attr("version") = DNMF_VERSION;
  const auto pause = find_thread_pause();
  module.attr("can_end_idle_threads") = pause != nullptr;
  module.def("end_idle_threads",
             [pause] { return pause != nullptr && pause(omp_pause_soft) == 0; });
  module.def("use_one_thread", [] { omp_set_num_threads(1); });
  add_table(module);
  add_inputs(module);
  add_model(module);
  add_online(module);
  add_verbs(module);
}
