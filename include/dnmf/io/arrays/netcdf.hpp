// netCDF, classic and 4, with fill values turned into NaN and packing undone.
#pragma once

#include <dnmf/io/arrays/calendar.hpp>
#include <dnmf/io/arrays/netcdf_variable.hpp>
#include <dnmf/io/arrays/slab_file.hpp>
#include <dnmf/io/arrays/unfolded.hpp>

#include <iterator>

#ifdef DNMF_WITH_NETCDF
namespace dnmf::detail {

/// What the CF conventions say of a variable's stored values.
class Unpacking {
 public:
  explicit Unpacking(const NetcdfVariable& variable) {
    const auto one = [&](const char* key, double otherwise) {
      const auto values = variable.numbers(key);
      return values.size() == 1 ? values[0] : otherwise;
    };
    if (lower_case(variable.words("_Unsigned")) == "true")
      wrap_ = std::ldexp(1.0, 8 * variable.type_bytes);
    unknown_ = variable.numbers("missing_value");
    unknown_.push_back(one("_FillValue", default_fill(variable.type)));
    for (double& value : unknown_) {
      value = variable.type == NC_FLOAT ? static_cast<float>(value) : unwrapped(value);
    }
    scale_ = one("scale_factor", 1);
    offset_ = one("add_offset", 0);
    const auto range = variable.numbers("valid_range");
    const auto bound = [&](const char* key, std::size_t end) {
      const double value = range.size() == 2 ? range[end] : one(key, std::nan(""));
      const bool is_real = variable.has_real_attribute(range.size() == 2 ? "valid_range" : key);
      const bool packs_integers =
          is_packed() && variable.type != NC_FLOAT && variable.type != NC_DOUBLE;
      if (!is_real || !packs_integers) return std::pair{unwrapped(value), false};
      // A real bound on packed integers is in unpacked units, which a negative scale turns round.
      return std::pair{std::round((value - offset_) / scale_), scale_ < 0};
    };
    const auto [low, low_is_turned] = bound("valid_min", 0);
    const auto [high, high_is_turned] = bound("valid_max", 1);
    std::tie(least_, greatest_) =
        low_is_turned || high_is_turned ? std::pair{high, low} : std::pair{low, high};
  }

  bool is_packed() const { return scale_ != 1 || offset_ != 0; }
  double operator()(double stored) const {
    stored = unwrapped(stored);
    const bool unknown =
        stored < least_ || stored > greatest_ || std::ranges::count(unknown_, stored) > 0;
    return unknown ? std::numeric_limits<double>::quiet_NaN() : stored * scale_ + offset_;
  }

 private:
  double unwrapped(double stored) const { return stored < 0 ? stored + wrap_ : stored; }

  /// What was never written. Bytes have no such value, since all 256 may be data.
  static double default_fill(nc_type type) {
    switch (type) {
      case NC_SHORT:
        return NC_FILL_SHORT;
      case NC_USHORT:
        return NC_FILL_USHORT;
      case NC_INT:
        return NC_FILL_INT;
      case NC_UINT:
        return NC_FILL_UINT;
      case NC_INT64:
        return static_cast<double>(NC_FILL_INT64);
      case NC_UINT64:
        return static_cast<double>(NC_FILL_UINT64);
      case NC_FLOAT:
        return NC_FILL_FLOAT;
      case NC_DOUBLE:
        return NC_FILL_DOUBLE;
      default:
        return std::nan("");
    }
  }

  std::vector<double> unknown_;
  double wrap_ = 0;
  double least_ = 0;
  double greatest_ = 0;
  double scale_ = 1;
  double offset_ = 0;
};

/// Of a coordinate that holds text.
inline std::string coordinate_word(const NetcdfVariable& coordinate, std::size_t position) {
  const auto& [file, group, id] = std::tie(coordinate.file, coordinate.group, coordinate.id);
  if (coordinate.type == NC_STRING) {
    char* letters = nullptr;
    file->check(nc_get_var1_string(group, id, &position, &letters));
    std::string label = letters != nullptr ? letters : "";
    nc_free_string(1, &letters);
    return label;
  }
  std::array<char, 256> letters{};
  const std::array<std::size_t, 2> start{position, 0};
  const std::array<std::size_t, 2> count{
      1, std::min(coordinate.dimensions[1].size, letters.size() - 1)};
  file->check(nc_get_vara_text(group, id, start.data(), count.data(), letters.data()));
  return letters.data();
}

/// A time is given as its date. One whose units can't be followed keeps them, so that it matches
/// no time in other units.
inline std::vector<std::string> coordinate_labels(const NetcdfVariable& coordinate, Range range) {
  const NetcdfTurn turn;
  coordinate.file->check_unchanged();
  std::vector<std::string> labels;
  labels.reserve(range.size());
  if (!coordinate.holds_numbers()) {
    for (Index n = range.begin; n < range.end; ++n)
      labels.push_back(coordinate_word(coordinate, n));
    return labels;
  }
  const std::size_t start = range.begin;
  const std::size_t count = range.size();
  std::vector<double> values(count);
  if (count == 0) return labels;
  coordinate.file->check(
      nc_get_vara_double(coordinate.group, coordinate.id, &start, &count, values.data()));
  const Unpacking unpack{coordinate};
  const std::string units = coordinate.words("units");
  const auto times = TimeUnits::of(units, coordinate.words("calendar"));
  const std::string suffix = units.find(" since ") == std::string::npos ? "" : " " + units;
  const bool is_single = coordinate.type == NC_FLOAT;
  for (const double stored : values) {
    const double value = unpack(stored);
    const double error = std::abs(value) * (is_single ? 0x1p-24 : 0x1p-52);
    if (const auto date = times ? times->label(value, error) : std::nullopt) {
      labels.push_back(*date);
      continue;
    }
    std::array<char, 32> digits{};
    char* const end = std::to_chars(digits.data(), digits.data() + digits.size(), value,
                                    std::chars_format::general, is_single ? 7 : 15)
                          .ptr;
    labels.push_back(std::string{digits.data(), end} + suffix);
  }
  return labels;
}

/// A dimension's name, and labels from the variable of that name.
inline AxisInfo describe_dimension(const NetcdfVariable::Dimension& dimension,
                                   const std::vector<NetcdfVariable>& all) {
  const auto found = std::ranges::find_if(all, [&](const NetcdfVariable& variable) {
    return variable.name_in_group() == dimension.name && variable.type <= NC_STRING &&
           variable.dimensions.size() == (variable.type == NC_CHAR ? 2 : 1) &&
           variable.dimensions[0].id == dimension.id;
  });
  if (found == all.end()) return {dimension.name};
  return {dimension.name,
          [coordinate = *found](Range range) { return coordinate_labels(coordinate, range); }};
}

/// The rows of an unfolded variable. A label joins a coordinate, or else a position, from each
/// axis.
inline AxisInfo describe_unfolded_rows(const NetcdfVariable& variable, const Unfolding& how,
                                       const std::vector<NetcdfVariable>& all) {
  AxisInfo rows;
  std::vector<LabelSource> sources(how.axes());
  bool has_labels = false;
  for (const Index axis : how.row_axes) {
    rows.meaning += (rows.meaning.empty() ? "" : " x ") + variable.dimensions[axis].name;
    sources[axis] = describe_dimension(variable.dimensions[axis], all).labels;
    has_labels = has_labels || sources[axis];
  }
  if (!has_labels) return rows;
  const auto known = std::make_shared<std::vector<std::vector<std::string>>>(how.axes());
  rows.labels = [=](Range range) {
    std::vector<std::string> labels(range.size());
    Index stride = how.shape.rows;
    for (const Index axis : how.row_axes) {
      auto& names = (*known)[axis];
      if (names.empty() && sources[axis]) names = sources[axis]({0, how.sides[axis]});
      stride /= how.sides[axis];
      for (Index n = 0; n < range.size(); ++n) {
        const Index at = (range.begin + n) / stride % how.sides[axis];
        if (axis != how.row_axes[0]) labels[n] += ' ';
        labels[n] += names.empty() ? std::to_string(at) : names[at];
      }
    }
    return labels;
  };
  return rows;
}

/// The sides of a variable's chunks, all 1 if it has none. It makes the library's cache hold one.
inline std::vector<Index> prepare_chunks(const NetcdfVariable& variable, MatrixInfo& info) {
  std::vector<std::size_t> sides(variable.dimensions.size());
  int storage = NC_CONTIGUOUS;
  nc_inq_var_chunking(variable.group, variable.id, &storage, sides.data());
  if (storage != NC_CHUNKED) return std::vector<Index>(sides.size(), 1);
  double size = 1;
  for (const std::size_t side : sides) size *= static_cast<double>(side);
  info.held_bytes = 2 * static_cast<Index>(std::min<double>(size, 4_GiB)) * variable.type_bytes;
  nc_set_var_chunk_cache(variable.group, variable.id, info.held_bytes / 2 + 1_MiB, 521, 1);
  return {sides.begin(), sides.end()};
}

inline FilePointer open_netcdf_variable(const NetcdfVariable& variable,
                                        const std::vector<NetcdfVariable>& all, MatrixInfo info,
                                        const ReadOptions& options) {
  const std::vector<Index> chunk = prepare_chunks(variable, info);
  const Unpacking unpack{variable};
  info.single = !unpack.is_packed() && (variable.type == NC_FLOAT || variable.type_bytes <= 2);
  for (const auto& each : variable.dimensions) info.dimensions.push_back(each.name);
  info.notes.push_back(
      text("fill values and those outside the valid range are NaN",
           unpack.is_packed() ? ", and scale_factor and add_offset are applied" : ""));
  const auto read = [=](const Box& box, double* to) {
    std::vector<std::size_t> start;
    std::vector<std::size_t> count;
    Index size = 1;
    for (const Range range : box) {
      start.push_back(range.begin);
      size *= count.emplace_back(range.size());
    }
    {
      const NetcdfTurn turn;
      variable.file->check_unchanged();
      variable.file->check(
          nc_get_vara_double(variable.group, variable.id, start.data(), count.data(), to));
      variable.file->evict();
    }
    std::transform(to, to + size, to, std::cref(unpack));
  };

  const std::vector<int> axes = variable.axes();
  const std::vector<Index> sides = variable.sides();
  if (axes.size() != 2 || (options.feature_axis && sides.size() > 2)) {
    std::string names;
    for (const auto& each : variable.dimensions) names += (names.empty() ? "" : ", ") + each.name;
    const Unfolding how{text(info.name, ", over ", names, ","), sides, false, options};
    info.rows = describe_unfolded_rows(variable, how, all);
    info.cols = describe_dimension(variable.dimensions[how.feature_axis], all);
    return std::make_shared<UnfoldedFile>(std::move(info), how, chunk, read);
  }
  info.shape = {sides[axes[0]], sides[axes[1]]};
  info.rows = describe_dimension(variable.dimensions[axes[0]], all);
  info.cols = describe_dimension(variable.dimensions[axes[1]], all);
  const Shape tile{chunk[axes[0]], chunk[axes[1]]};
  check_shape(info.name, tile);
  return std::make_shared<SlabFile>(std::move(info), tile, [=](Block block, double* to) {
    Box box(sides.size(), {0, 1});
    box[axes[0]] = block.rows;
    box[axes[1]] = block.cols;
    read(box, to);
  });
}

/// The arrays of a file. Those that others name as their bounds or coordinates are helpers.
inline std::vector<Variable> list_arrays(const std::vector<NetcdfVariable>& all) {
  std::set<std::string> helpers;
  for (const NetcdfVariable& each : all) {
    for (const char* key : {"bounds", "climatology", "coordinates", "cell_measures"}) {
      std::istringstream names{each.words(key)};
      names.imbue(std::locale::classic());
      helpers.insert(std::istream_iterator<std::string>{names}, {});
    }
  }
  std::vector<Variable> found;
  for (const NetcdfVariable& each : all) {
    if (!each.holds_numbers() || each.dimensions.size() < 2) continue;
    const bool is_helper = helpers.contains(each.name_in_group()) || each.name.ends_with("_bnds") ||
                           each.name.ends_with("_bounds");
    found.push_back({each.name, each.sides(), is_helper});
  }
  return found;
}

inline FilePointer open_netcdf(const std::filesystem::path& path, const ReadOptions& options,
                               bool is_hdf5) {
  const NetcdfTurn turn;
  const auto file = std::make_shared<NetcdfHandle>(path, is_hdf5);
  std::vector<NetcdfVariable> all;
  list_variables(file, file->id(), "", all);
  const Index file_bytes = file_size(path);
  int format = 0;
  file->check(nc_inq_format(file->id(), &format));
  if (format != NC_FORMAT_NETCDF4 && format != NC_FORMAT_NETCDF4_CLASSIC) {
    check_classic_length(*file, format, all, file_bytes);
  }

  const std::string chosen = choose_variable(path, list_arrays(all), options);
  const NetcdfVariable& variable = *std::ranges::find(all, chosen, &NetcdfVariable::name);
  const std::string name = text(path.string(), " (", chosen, ")");
  check_plausible(name, variable.bytes(), file_bytes);
  return open_netcdf_variable(variable, all, {.name = name, .format = "netCDF"}, options);
}

}  // namespace dnmf::detail

#else

namespace dnmf::detail {

inline FilePointer open_netcdf(const std::filesystem::path& path, const ReadOptions& /*options*/,
                               bool /*is_hdf5*/) {
  refuse_without(path, "netCDF", "libnetcdf-dev");
}

}  // namespace dnmf::detail

#endif
