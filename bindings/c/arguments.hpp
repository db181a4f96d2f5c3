// Turns C's arguments into the library's, and the library's exceptions into statuses.
#pragma once

#include "dnmf.h"

#include <dnmf/runtime.hpp>

#include <cmath>

struct dnmf_context {
  dnmf::Context value;
};
struct dnmf_settings {
  dnmf::Settings value;
};
struct dnmf_matrix {
  dnmf::LabelledMatrix value;
};
struct dnmf_dataset {
  dnmf::Dataset value;
};
struct dnmf_model {
  dnmf::Model value;
  dnmf::AnyCommunicator comm;
  std::string text{};  ///< the last one that was handed out
};
struct dnmf_session {
  dnmf::Session value;
  dnmf::AnyCommunicator comm;
};
struct dnmf_online {
  dnmf::Online value;
  dnmf::AnyCommunicator comm;
};

namespace dnmf::detail::c {

inline std::string& last_message() {
  static thread_local std::string message;
  return message;
}

/// Runs `work`, and gives what it throws as a status and a message.
inline int guarded(FunctionRef<void()> work) {
  const auto failed = [](const char* why, int status) {
    last_message() = printable(why);
    return status;
  };
  try {
    work();
    return DNMF_OK;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::interrupted) return failed(error.what(), DNMF_INTERRUPTED);
    return failed(error.what(), error.kind() == Error::Kind::input ? DNMF_BAD_INPUT : DNMF_FAILED);
  } catch (const std::bad_alloc&) {
    return failed("out of memory", DNMF_FAILED);
  } catch (const std::exception& error) {
    return failed(error.what(), DNMF_FAILED);
  } catch (...) {
    return failed("an exception of unknown type was thrown", DNMF_FAILED);
  }
}

template <class Pointer>
  requires std::is_pointer_v<Pointer>
Pointer given(Pointer pointer, const char* name) {
  if (pointer == nullptr) refuse("the ", name, " is null");
  return pointer;
}

/// Gives the caller a new handle of what `make` returns.
template <std::invocable Make>
int handed_over(std::invoke_result_t<Make>** place, const Make& make) {
  return guarded([&] {
    *given(place, "place for the new handle") = nullptr;
    *place = new std::invoke_result_t<Make>(make());
  });
}

template <std::copyable T>
void put(T* place, std::type_identity_t<T> value) {
  if (place != nullptr) *place = value;
}

inline Settings settings_of(const dnmf_settings* settings) {
  return settings ? settings->value : Settings{};
}

inline Axis axis_of(int constant, int rows, int cols, const char* rule) {
  if (constant != rows && constant != cols) refuse(rule, ", not ", constant);
  return constant == rows ? Axis::rows : Axis::cols;
}

inline Axis factor_axis(int factor) {
  return axis_of(factor, DNMF_W, DNMF_H, "the factor must be DNMF_W or DNMF_H");
}

inline Axis label_axis(int axis) {
  return axis_of(axis, DNMF_ROWS, DNMF_COLUMNS, "the axis must be DNMF_ROWS or DNMF_COLUMNS");
}

inline Axis major_axis(int order) {
  // The Fortran module has no message of its own that every process would get, so it gives these.
  if (order == -1) {
    refuse("the columns of a Fortran array must each be contiguous: copy a strided section, or a",
           " component such as grid%density, into an array of its own");
  }
  if (order == -2 || order == -3) {
    refuse("a sparse block has fewer ", order == -2 ? "indices" : "values",
           " than its last offset says");
  }
  return axis_of(order, DNMF_ROW_MAJOR, DNMF_COLUMN_MAJOR,
                 "the order must be DNMF_ROW_MAJOR or DNMF_COLUMN_MAJOR");
}

/// A value of the type that a constant names, to choose a template by.
inline std::variant<float, double> scalar_of(int type) {
  if (type == DNMF_FLOAT32) return float{};
  if (type != DNMF_FLOAT64) refuse("values must be DNMF_FLOAT32 or DNMF_FLOAT64, not ", type);
  return double{};
}

/// The same for the values of a matrix.
inline std::variant<float, double, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t>
stored_type_of(int type) {
  if (type == DNMF_UINT8) return std::uint8_t{};
  if (type == DNMF_INT8) return std::int8_t{};
  if (type == DNMF_UINT16) return std::uint16_t{};
  if (type == DNMF_INT16) return std::int16_t{};
  if (type == DNMF_FLOAT32) return float{};
  if (type != DNMF_FLOAT64) {
    refuse("values must be DNMF_FLOAT32, DNMF_FLOAT64, or 8-bit or 16-bit integers, not ", type);
  }
  return double{};
}

inline std::variant<std::int32_t, std::int64_t> integer_of(int type) {
  if (type == DNMF_INT32) return std::int32_t{};
  if (type != DNMF_INT64)
    refuse("offsets and indices must be DNMF_INT32 or DNMF_INT64, not ", type);
  return std::int64_t{};
}

/// A dense array as C describes it.
struct Array {
  int order = 0;
  Shape shape;
  int type = 0;
  void* values = nullptr;
  Index leading = 0;

  /// Collective. Calls use(DenseView<T>) if the array is sound on every process. `type_of` says
  /// which types it may have.
  template <std::invocable<DenseView<float>> Use, std::invocable<int> TypeOf = decltype(&scalar_of)>
  auto visit(const AnyCommunicator& comm, const Use& use, TypeOf type_of = scalar_of) const {
    const auto view = [&]<StoredElement T>(T) {
      const Shape lines = major_axis(order) == Axis::rows ? shape : shape.transposed();
      const DenseView<T> by_rows{static_cast<T*>(values), lines.rows, lines.cols,
                                 lines.rows > 1 ? leading : std::max<Index>(lines.cols, 1)};
      check_strides(by_rows);
      return major_axis(order) == Axis::rows ? by_rows : by_rows.transposed();
    };
    together(comm, [&] { std::visit([&](auto scalar) { view(scalar); }, type_of(type)); });
    return std::visit([&](auto scalar) { return use(view(scalar)); }, type_of(type));
  }
};

}  // namespace dnmf::detail::c
