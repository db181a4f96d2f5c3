// The verb plan.
#pragma once

#include <dnmf/runtime/model/record.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>
#include <dnmf/select/checks.hpp>
#include <dnmf/select/forecast.hpp>
#include <dnmf/solve/calibrate.hpp>
#include <dnmf/solve/forecast.hpp>

#include <iomanip>

namespace dnmf {
namespace detail::planning {

/// A machine, with the host memory that each process may use.
struct Description {
  Machine machine{};
  double memory = 0;
  double threads = machine.resources.threads;
  double lanes = machine.resources.lanes;
  double device_memory = static_cast<double>(machine.resources.device_memory);

  /// By their names in the file that the setting `machine` names.
  std::map<std::string, double*> fields() {
    return {{"memory", &memory},
            {"threads", &threads},
            {"queue", &lanes},
            {"device_memory", &device_memory},
            {"flops", &machine.flops},
            {"memory_bandwidth", &machine.memory_bandwidth},
            {"gather_bandwidth", &machine.gather_bandwidth},
            {"disk_bandwidth", &machine.disk_bandwidth},
            {"upload_bandwidth", &machine.upload_bandwidth},
            {"network_bandwidth", &machine.network_bandwidth},
            {"network_latency", &machine.network_latency}};
  }
};

inline Description read_description(const std::string& path) {
  Description read{.memory = 0x1p62};
  Json json = read_json(path);
  if (json.contains("machine") && json["machine"].is_object()) json = Json(json["machine"]);
  const auto fields = read.fields();
  for (const auto& [name, value] : json.items()) {
    if (!fields.contains(name))
      refuse(path, ": a machine has no '", name, "' (see docs/out-of-memory.md)");
    const bool is_count = name == "threads" || name == "queue";
    const double number = value.is_number() ? value.get<double>() : -1;
    const double least = name == "device_memory" || name == "network_latency" ? 0 : 1;
    const double most = is_count ? 4096 : 0x1p62;
    if (number < least || number > most)
      refuse(path, ": '", name, "' must be a number from ", least, " to ", most);
    *fields.at(name) = number;
  }
  read.machine.resources = {static_cast<int>(read.threads), static_cast<int>(read.lanes),
                            static_cast<Index>(read.device_memory)};
  return read;
}

/// The rate at which the threads read the start of a file, from the page cache or from its disk.
inline double reading_rate(const std::filesystem::path& path, int threads) {
  const auto file = File::open(path);
  const Index bytes = std::min(file.size(), 256_MiB);
  const Stopwatch clock;
  share_out(threads, bytes, [&](int, Range part) {
    const Storage room{1_MiB};
    for_each_piece(part, room.bytes(),
                   [&](Range piece) { file.read(piece.begin, room.data(), piece.size()); });
  });
  return bytes / clock.seconds();
}

/// Collective.
inline Description measure(const Context& context, const Settings& settings, const Workload& work) {
  const auto backend = open_backend(context, settings, tries_gpu(context, settings, work));
  const auto fit = [&](const AnyMatrix<float>& a, const Options& options) {
    return backend->open<float>({a, AutoBatcher{}}, Steps{Steps::Kind::mu}, job_of(options, 2.0))
        ->finish()
        .front();
  };
  context.note("measuring this machine");
  return {Calibration{backend->comm, backend->resources(HUGE_VAL), fit}.measure(),
          static_cast<double>(memory_cap(context, settings))};
}

/// The fit that needs most memory: a search holds entries out.
inline Job largest_job(const Settings& settings, Index rank) {
  Job job = job_at_rank(settings, rank);
  if (settings.has("ranks")) job.runs.front().holdout_fold = 0;
  return job;
}

/// Of the dataset if there is one, and else of the shape that the settings give.
inline Workload job_workload(const Context& context, const Settings& settings,
                             const DatasetState* data) {
  if ((data != nullptr) == settings.has("shape")) {
    refuse("plan needs either ", option("input"), " or ", option("shape"), ", and not both");
  }
  if (settings.has("density") && data != nullptr) {
    refuse(option("density"), " goes with ", option("shape"), ": a file has its own");
  }
  const Index processes = std::clamp<Index>(settings.integer("processes"), -1, INT32_MAX);
  JobSizes sizes{.rank = settings.integer("rank"),
                 .processes = processes != 0 ? static_cast<int>(processes) : context.comm.size(),
                 .scalar_bytes = is_double(settings) ? 8 : 4};
  if (settings.has("density")) sizes.density = settings.real("density");
  if (data != nullptr) {
    sizes.shape = data->input.shape();
  } else {
    std::tie(sizes.shape.rows, sizes.shape.cols) = settings.pair("shape", 'x');
  }
  check_sizes(sizes);
  const Layout layout = layout_of(settings, sizes.shape, sizes.processes);
  const Job job = largest_job(settings, sizes.rank);
  return with_runs(data ? data->expected_workload(settings, layout)
                        : even_workload(layout, sizes.density, sizes.scalar_bytes),
                   traits_of(method_of(settings), job.objective, sizes.rank), job.runs,
                   job.objective);
}

/// The stages that the automatic solver would have if no stored entry were 0; none for another one.
inline std::vector<Stage> stages_of(const Settings& settings, const Workload& work) {
  if (method_of(settings)) return {};
  const double density =
      work.entries(Block::whole(work.local)) / std::max<double>(work.local.size(), 1);
  const Job job = job_at_rank(settings, work.rank);
  return Strategy{work.shape, density * work.shape.size(), job}.schedule().stages;
}

/// The workload of a stage, were it on the whole matrix.
inline Workload workload_in(const Stage& stage, const Settings& settings, const Workload& work) {
  const Job job = largest_job(settings, work.rank + stage.spare);
  return with_runs(work, traits_of(stage.steps, job.objective, job.rank()), job.runs,
                   job.objective);
}

/// The most memory that any stage takes: its own plan's or its sample's, and the factors that the
/// stage before left it, as far as the cap has room for those.
inline double peak_of(std::span<const Stage> stages, const Settings& settings, const Workload& work,
                      const AnyBatcher& batcher) {
  double peak = 0, left = 0;
  for (const Stage& stage : stages) {
    const Workload load = workload_in(stage, settings, work);
    const Plan plan = batcher.plan(load);
    const double sample = stage.stride > 1 ? Extents{load, plan}.whole_bytes() / stage.stride : 0;
    const double own = 1.0 * plan.host_bytes / stage.stride;
    peak =
        std::max(peak, std::min<double>(own + sample + left, plan.host_bytes + plan.spare_bytes));
    const double lines = 1.0 * (work.local.rows + work.local.cols) / stage.stride;
    left = lines * row_stride(load, load.rank) * load.scalar_bytes;
    if (2 * left > plan.spare_bytes) left = 0;
  }
  return peak;
}

inline Json as_json(const Workload& work, const Forecast& cost, Description machine) {
  Json json{{"rows", work.shape.rows},
            {"cols", work.shape.cols},
            {"rank", work.rank},
            {"plan", describe_plan(cost.plan, cost.grid, cost.streamed)},
            {"peak_bytes", static_cast<Index>(cost.peak_bytes)},
            {"flops", cost.flops},
            {"bytes_read", cost.bytes_read},
            {"bytes_uploaded", cost.bytes_uploaded},
            {"bytes_sent", cost.bytes_sent},
            {"compute_seconds", cost.compute_seconds},
            {"transfer_seconds", cost.transfer_seconds},
            {"network_seconds", cost.network_seconds},
            {"seconds_per_iteration", cost.seconds_per_iteration}};
  for (const auto& [name, value] : machine.fields()) json["machine"][name] = *value;
  return json;
}

inline std::string as_text(const Workload& work, const Forecast& cost) {
  const Plan& plan = cost.plan;
  std::string lines;
  const auto add = [&](const std::string& line) { lines += line + '\n'; };
  add(text("processes     ", cost.grid.rows, " x ", cost.grid.cols, ", each with a ",
           work.sparse ? "sparse" : "dense", " block of ", work.local, ", ",
           cost.streamed ? "streamed" : "held in memory"));
  add(text("batches       ", plan.batches, " of ", plan.axis == Axis::rows ? "rows" : "columns",
           plan.tiled ? text(", in ", plan.tiles, " tiles each") : "",
           plan.resident_batches > 0 ? text("; ", plan.resident_batches, " stay resident") : "",
           plan.x_spilled ? "; factors spill to scratch" : ""));
  add(text("peak memory   ", bytes_text(cost.peak_bytes), " a process",
           plan.device_bytes > 0 ? ", and " + bytes_text(plan.device_bytes) + " on its GPU" : ""));
  add(text("an iteration  reads ", bytes_text(cost.bytes_read), ", uploads ",
           bytes_text(cost.bytes_uploaded), " and sends ", bytes_text(cost.bytes_sent),
           " a process"));
  add(text(std::setprecision(3), "and takes     ", cost.seconds_per_iteration, " s: computing ",
           cost.compute_seconds, ", reading and uploading ", cost.transfer_seconds,
           ", communicating ", cost.network_seconds));
  return lines;
}

/// The settings of a search's largest fit, or those of the one fit.
inline Settings of_one_fit(const Settings& settings) {
  if (settings.has("rank") == settings.has("ranks")) {
    refuse("plan needs either ", option("rank"), " or a search's ", option("ranks"),
           ", and not both");
  }
  if (settings.has("rank")) return settings;
  return settings.with({{"rank", settings.pair("ranks", ':').second}});
}

inline SelectOptions search_of(const Settings& settings) {
  auto options = options_of<SelectOptions>(settings);
  std::tie(options.min_rank, options.max_rank) = settings.pair("ranks", ':');
  options.runs = settings.integer("runs");
  return options;
}

/// `work` is that of the highest rank.
inline SearchForecast search_cost(const Settings& settings, const Workload& work,
                                  const AnyBatcher& batcher, const Machine& machine) {
  const SelectOptions options = search_of(settings);
  const double density =
      work.entries(Block::whole(work.local)) / std::max<double>(work.local.size(), 1);
  const Objective objective = job_at_rank(settings, work.rank).objective;
  return forecast_search(
      work.shape, density * work.shape.size(), objective, options, [&](Index rank) {
        Workload at_rank = work;
        at_rank.rank = rank;
        return TimeModel{at_rank, batcher.plan(at_rank), machine}.forecast().seconds_per_iteration;
      });
}

inline Answer predict(const Context& context, const Settings& asked, const DatasetState* data) {
  const Settings settings = of_one_fit(asked);
  const ThreadScope threads{context, settings};
  Workload work = job_workload(context, settings, data);
  if (settings.has("ranks")) check_search(search_of(settings), beta_of(settings), work.shape);
  // The partition is that of the job in question, not of the processes that ask about it.
  check_placement(context, settings.with({{"partition", "auto"}}));
  const bool is_here = !settings.has("machine");
  Description found =
      is_here ? measure(context, settings, work)
              : together(context.comm, [&] { return read_description(settings.text("machine")); });
  if (settings.has("memory")) found.memory = static_cast<double>(settings.bytes("memory"));

  work.resources = found.machine.resources;
  const bool on_gpu = found.device_memory > 0;
  const auto queue = static_cast<int>(settings.integer("queue"));
  if (on_gpu && queue > 0) work.resources.lanes = queue;
  Holding holding = choose_holding(settings, work, static_cast<Index>(found.memory));
  const std::vector<Stage> stages = stages_of(settings, holding.work);
  if (!stages.empty()) holding.work = workload_in(stages.back(), settings, holding.work);
  const AnyBatcher batcher = batcher_of(settings, holding.memory_left, on_gpu);
  const Plan plan = batcher.plan(holding.work);
  const std::filesystem::path path = settings.text("input");
  if (holding.work.streamed && is_here && is_regular_file(path)) {
    found.machine.disk_bandwidth =
        together(context.comm, [&] { return reading_rate(path, plan.threads); });
  }
  Forecast cost = TimeModel{holding.work, plan, found.machine}.forecast();
  cost.peak_bytes +=
      std::max(peak_of(stages, settings, holding.work, batcher) - plan.host_bytes, 0.0);
  Json json = as_json(work, cost, found);
  std::string lines = as_text(work, cost);
  if (settings.has("ranks")) {
    const SearchForecast search = search_cost(settings, holding.work, batcher, found.machine);
    json.update(
        {{"runs", search.runs}, {"seconds", search.seconds}, {"sample_stride", search.stride}});
    lines +=
        text(std::setprecision(2), "the search    about ", search.seconds, " s, for ", search.runs,
             " runs on ",
             search.stride > 1 ? text("one line in ", search.stride) : "the whole matrix", "\n");
  }
  return {json_text(json), lines};
}

}  // namespace detail::planning

DNMF_INLINE Answer plan(const Dataset& data, const Settings& settings) {
  return detail::planning::predict(data.context(), data.state().settings_for("plan", settings),
                                   &data.state());
}

DNMF_INLINE Answer plan(const Context& context, const Settings& settings) {
  return detail::planning::predict(context, settings.for_verb("plan"), nullptr);
}

}  // namespace dnmf
