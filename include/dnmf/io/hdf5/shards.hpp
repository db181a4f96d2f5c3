// Checks the sources of an HDF5 virtual dataset. The library reads a lost one as the fill value.
#pragma once

#include <dnmf/io/hdf5/node.hpp>

#ifdef DNMF_WITH_HDF5
namespace dnmf::detail {

/// Where HDF5 looks for a source file, in its order.
inline std::vector<std::filesystem::path> places_of_shard(const std::filesystem::path& holder,
                                                          const std::filesystem::path& shard) {
  namespace fs = std::filesystem;
  std::vector<fs::path> places;
  if (shard.is_absolute()) places.push_back(shard);
  const fs::path name = shard.is_absolute() ? shard.filename() : shard;
  const char* const prefixes = std::getenv("HDF5_VDS_PREFIX");
  std::istringstream list{prefixes != nullptr ? prefixes : ""};
  for (std::string prefix; std::getline(list, prefix, ':');) {
    constexpr std::string_view origin = "${ORIGIN}";
    if (prefix.starts_with(origin)) prefix.replace(0, origin.size(), or_here(holder.parent_path()));
    places.push_back(prefix / name);
  }
  std::error_code ignored;
  places.insert(places.end(), {holder.parent_path() / name, name,
                               canonical(holder, ignored).parent_path() / name});
  return places;
}

/// Whether a source dataset has all that one mapping takes from it.
inline bool fills_mapping(const Hdf5Node& source, hid_t creation, std::size_t mapping) {
  const Hdf5Id taken = H5Pget_virtual_srcspace(creation, mapping);
  const Hdf5Id given = H5Dget_space(source.id());
  if (H5Sget_select_type(taken) == H5S_SEL_ALL) {
    return H5Sget_simple_extent_npoints(given) >=
           H5Sget_select_npoints(Hdf5Id{H5Pget_virtual_vspace(creation, mapping)});
  }
  std::array<hsize_t, H5S_MAX_RANK> first{};
  std::array<hsize_t, H5S_MAX_RANK> last{};
  if (H5Sget_select_bounds(taken, first.data(), last.data()) < 0) return true;
  const std::vector<Index> sides = source.sides();
  for (std::size_t axis = 0; axis < sides.size(); ++axis) {
    if (last[axis] != H5S_UNLIMITED && std::cmp_greater_equal(last[axis], sides[axis]))
      return false;
  }
  return true;
}

/// Throws unless every source of a dataset, if it is virtual, is there and is whole.
inline void check_shards(const Hdf5Node& node, int depth = 0) {
  const Hdf5Id creation = node.creation();
  std::size_t count = 0;
  if (H5Pget_layout(creation) != H5D_VIRTUAL || H5Pget_virtual_count(creation, &count) < 0) return;
  if (depth == 16) refuse(node.name(), " is a virtual dataset that is made of itself");
  const std::filesystem::path holder = node.holder();
  for (std::size_t n = 0; n < count; ++n) {
    bool is_pattern = false;
    const auto name_by = [&](const auto& get) {
      std::string name(std::max<Index>(get(creation, n, nullptr, 0), 0), '\0');
      get(creation, n, name.data(), name.size() + 1);
      for (std::size_t at = 0; (at = name.find('%', at)) != std::string::npos; ++at) {
        is_pattern |= name.erase(at, 1).substr(at).starts_with('b');
      }
      return name;
    };
    const std::string file = name_by(H5Pget_virtual_filename);
    const std::string dataset = name_by(H5Pget_virtual_dsetname);
    // A numbered series of sources ends where the next is absent, and so does the dataset.
    if (is_pattern) continue;

    const auto places = file == "." ? std::vector{holder} : places_of_shard(holder, file);
    const auto place = std::ranges::find_if(places, [](const std::filesystem::path& path) {
      std::error_code ignored;
      return is_regular_file(path, ignored);
    });
    const std::string lost = text(node.name(), " is a virtual dataset, and its source ");
    if (place == places.end()) refuse(lost, file, " is missing");
    // It is opened as the library will open it, so that what would stop the library is met here.
    const auto locking = file == "." ? Hdf5Locking::avoided : Hdf5Locking::as_by_default;
    const auto source = Hdf5Node::root(*place, locking).find(dataset);
    if (!source || !source->is_dataset()) refuse(lost, place->string(), " has no ", dataset);
    if (!fills_mapping(*source, creation, n)) {
      refuse(lost, source->name(), " is smaller than the part that it should fill");
    }
    check_shards(*source, depth + 1);
  }
}

}  // namespace dnmf::detail
#endif
