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
  return {{rows, cols}, rank, noise, static_cast<std::uint64_t>(settings.integer("seed"))};
}

template <Scalar T>
std::shared_ptr<BatchSource<T>> planted_source(const Planting& planting, const Settings& settings) {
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

template <Scalar T>
void generate_as(const Context& context, const Settings& settings) {
  const Planting planting = planting_of(settings);
  const auto source = planted_source<T>(planting, settings);
  const std::filesystem::path output = settings.text("output");
  among_writers(context, output, [&](const Context& writers) {
    together(writers.comm, [&] {
      check_room(output, OutputFormat::of(output), source->entries(Block::whole(planting.shape)),
                 sizeof(T) + (source->is_sparse() ? sizeof(SparseIndex) : 0));
    });
    save_matrix<T>(writers, output, stream(writers.comm, planting.shape, source, RowPartition{}));
  });
}

}  // namespace detail

DNMF_INLINE void generate(const Context& context, const Settings& given) {
  const Settings settings = given.for_verb("generate");
  const detail::ThreadScope threads{context, settings};
  const bool single = settings.text("precision") == "float32";
  (single ? detail::generate_as<float> : detail::generate_as<double>)(context, settings);
}

}  // namespace dnmf
