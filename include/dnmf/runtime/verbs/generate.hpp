// The verb generate.
#pragma once

#include <dnmf/io/planted.hpp>
#include <dnmf/io/writing/format.hpp>
#include <dnmf/runtime/data/writing.hpp>
#include <dnmf/runtime/settings/placement.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>

namespace dnmf {
namespace detail {

inline Planting planting_of(const Settings& settings) {
  const auto [rows, cols] = settings.pair("shape", 'x');
  check_shape(option("shape"), {rows, cols});
  const Index rank = settings.integer("rank");
  if (rank < 1 || rank > 16384) refuse(option("rank"), " must be from 1 to 16384, not ", rank);
  const double noise = settings.real("noise");
  if (!(noise >= 0 && noise <= 1)) refuse(option("noise"), " must be from 0 to 1, not ", noise);
  return {.shape = {rows, cols},
          .rank = rank,
          .noise = noise,
          .seed = static_cast<std::uint64_t>(settings.integer("seed")),
          .is_gaussian = settings.text("features") == "gaussian"};
}

template <Scalar T>
std::shared_ptr<PlantedSource<T>> planted_source(const Planting& planting,
                                                 const Settings& settings) {
  if (!settings.has("density")) return std::make_shared<PlantedDense<T>>(planting);
  const double density = settings.real("density");
  if (!(density > 0 && density <= 1)) {
    refuse(option("density"), " must be above 0 and at most 1, not ", density);
  }
  const Index size = planting.shape.size();
  const Index entries =
      std::clamp<Index>(std::llround(density * static_cast<double>(size)), 1, size);
  check_shape(option("shape"), planting.shape, entries);
  return std::make_shared<PlantedSparse<T>>(planting, entries);
}

inline const char* true_factor_name(Axis axis) { return axis == Axis::rows ? "W.npy" : "H.npy"; }

/// Makes the folder for the true factors, unless they would replace a result or the matrix.
inline void make_room_for_factors(const std::filesystem::path& folder,
                                  const std::filesystem::path& output) {
  std::error_code error;
  if (exists(folder / "run.json", error)) {
    refuse(folder.string(), " holds a result: give ", option("factors"), " another folder");
  }
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    const auto factor = weakly_canonical(absolute(folder / true_factor_name(axis)), error);
    if (error || output.empty() || factor != weakly_canonical(absolute(output), error)) continue;
    refuse(option("factors"), " would write ", output.string(), ", which is ", option("output"));
  }
  create_directories(folder, error);
  if (error) refuse("can't make the folder ", folder.string(), ": ", error.message());
}

/// Collective.
template <Scalar T>
void write_source(const Context& context, const std::filesystem::path& path, Shape shape,
                  const std::shared_ptr<BatchSource<T>>& source) {
  among_writers(context, path, [&](const Context& writers) {
    together(writers.comm, [&] {
      check_room(path, OutputFormat::of(path), source->entries(Block::whole(shape)),
                 sizeof(T) + (source->is_sparse() ? sizeof(SparseIndex) : 0));
    });
    save_matrix<T>(writers, path, stream(writers.comm, shape, source, RowPartition{}));
  });
}

template <Scalar T>
void generate_as(const Context& context, const Settings& settings) {
  const Planting planting = planting_of(settings);
  const auto source = planted_source<T>(planting, settings);
  const std::filesystem::path output = settings.text("output");
  const std::filesystem::path folder = settings.text("factors");
  together(context.comm, [&] {
    if (!folder.empty() && context.comm.rank() == 0) make_room_for_factors(folder, output);
  });
  write_source<T>(context, output, planting.shape, source);
  if (folder.empty()) return;
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    const Shape shape = axis == Axis::rows ? Shape{planting.shape.rows, planting.rank}
                                           : Shape{planting.rank, planting.shape.cols};
    write_source<T>(context, folder / true_factor_name(axis), shape,
                    std::make_shared<TrueFactor<T>>(source, axis, planting.rank));
  }
}

}  // namespace detail

DNMF_INLINE void generate(const Context& context, const Settings& given) {
  const Settings settings = given.for_verb("generate");
  const detail::ThreadScope threads{context, settings};
  const bool single = settings.text("precision") == "float32";
  (single ? detail::generate_as<float> : detail::generate_as<double>)(context, settings);
}

}  // namespace dnmf
