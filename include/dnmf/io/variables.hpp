// Chooses among the arrays of a file that holds several.
#pragma once

#include <dnmf/io/matrix_file.hpp>

namespace dnmf::detail {

/// "5 x 6 x 7"
inline std::string sides_text(const std::vector<Index>& sides) {
  std::string joined;
  for (const Index side : sides) joined += text(joined.empty() ? "" : " x ", side);
  return joined;
}

/// A real array of two or more dimensions.
struct Variable {
  std::string name;
  std::vector<Index> sides;
  bool is_helper = false;  ///< whether the file says that it describes another, as bounds do

  static Variable of(std::string name, Shape shape) {
    return {std::move(name), {shape.rows, shape.cols}};
  }
  /// The number of sides that are longer than 1: 0 for a single number, and 1 for a vector.
  Index long_sides() const {
    if (std::ranges::any_of(sides, [](Index side) { return side < 1; })) return 0;
    return std::ranges::count_if(sides, [](Index side) { return side > 1; });
  }
};

/// The variables that may be the data. Numbers and vectors, such as wavelengths, give way to any
/// larger array, and matrices give way to a cube where the options speak of one.
inline std::vector<Variable> likely_data(std::vector<Variable> found, const ReadOptions& options) {
  std::erase_if(found, [](const Variable& each) { return each.is_helper; });
  for (Index least = 1; least <= (options.feature_axis ? 3 : 2); ++least) {
    const auto is_lesser = [&](const Variable& each) { return each.long_sides() < least; };
    if (!std::ranges::all_of(found, is_lesser)) std::erase_if(found, is_lesser);
  }
  return found;
}

/// The variable that the options name or else the only likely one. Throws with a list of them all.
inline std::string choose_variable(const std::string& path, std::vector<Variable> found,
                                   const ReadOptions& options) {
  const std::string& wanted = options.variable;
  if (std::ranges::count(found, wanted, &Variable::name) > 0) return wanted;
  if (found.empty()) refuse(path, " holds no matrix: no array in it is two-dimensional and real");
  const std::vector<Variable> likely = likely_data(found, options);
  if (wanted.empty() && likely.size() == 1) return likely[0].name;

  const auto is_number = [](const Variable& each) { return each.long_sides() == 0; };
  if (!std::ranges::all_of(found, is_number)) std::erase_if(found, is_number);
  std::string list;
  for (const Variable& variable : std::span{found}.first(std::min<Index>(std::ssize(found), 50))) {
    list += text(list.empty() ? "" : ", ", variable.name, " (", sides_text(variable.sides), ")");
  }
  if (found.size() > 50) list += text(" and ", found.size() - 50, " more");
  const bool has_cube =
      std::ranges::any_of(found, [](const Variable& each) { return each.long_sides() > 2; });
  refuse(path,
         !wanted.empty()  ? " has no matrix " + excerpt(wanted)
         : likely.empty() ? " holds only bounds, coordinates and the like"
                          : " holds several matrices",
         "; choose one with ", option("variable"),
         has_cube ? ", and unfold more than two dimensions with " + option("feature_axis") : "",
         ": ", list);
}

}  // namespace dnmf::detail
