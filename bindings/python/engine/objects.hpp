// Python's objects, held by code that runs without the interpreter's lock.
#pragma once

#include <dnmf/runtime.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace dnmf::python {

namespace nb = nanobind;

/// Any thread may copy or drop this. Only one that has the lock may use the object.
using Held = std::shared_ptr<const nb::object>;

inline Held hold(nb::object object) {
  return {new nb::object{std::move(object)}, [](const nb::object* held) {
            const nb::gil_scoped_acquire lock;
            delete held;
          }};
}

/// Labels and paths need not be UTF-8, so they cross as bytes.
inline nb::bytes to_bytes(std::string_view text) { return nb::bytes{text.data(), text.size()}; }

inline std::string from_bytes(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

/// A NumPy array over memory of ours, which Python must not keep after the call.
template <class T>
  requires std::is_arithmetic_v<T>
nb::object lent(T* data, Index count) {
  return nb::ndarray<nb::numpy, T>{data, {static_cast<std::size_t>(count)}}.cast(
      nb::rv_policy::reference);
}

/// Runs `work` while other Python threads go on.
template <std::invocable Work>
auto unlocked(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

}  // namespace dnmf::python
