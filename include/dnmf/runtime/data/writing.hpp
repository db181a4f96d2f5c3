// Writing one matrix to one file. Only data/writing_definitions.hpp sees the file formats.
#pragma once

#include <dnmf/io/arrays/array.hpp>
#include <dnmf/io/options.hpp>
#include <dnmf/runtime/context.hpp>
#include <dnmf/runtime/settings/settings.hpp>

namespace dnmf::detail {

/// Collective. Throws if the setting `name` is the path of a file that the other settings read.
void protect_inputs(const Context& context, const Settings& settings, std::string_view name);

/// Collective. Runs `work` on the processes that write such a file: all of them for .npy, and the
/// first, as a job of its own, for any other. Throws first if the file can't be written.
void among_writers(const Context& context, const std::filesystem::path& path,
                   FunctionRef<void(const Context&)> work);

/// Collective. `write_matrix`, and a note of what it wrote. A binary format holds the values as
/// `narrow` integers, if that is given.
template <Scalar T>
void save_matrix(const Context& context, const std::filesystem::path& path, const AnyMatrix<T>& a,
                 const LabelSource& rows = {}, const LabelSource& cols = {},
                 std::optional<NumberType> narrow = {});

}  // namespace dnmf::detail
