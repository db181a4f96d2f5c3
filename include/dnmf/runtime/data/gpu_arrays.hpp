// Arrays in a GPU's memory, for front ends that don't link CUDA themselves.
#pragma once

#include <dnmf/runtime/context.hpp>
#include <dnmf/runtime/data/labelled_matrix.hpp>

namespace dnmf::detail {

using GpuArray = std::variant<DenseView<const float, Device>, DenseView<const double, Device>>;

/// Collective over `comm`. `wrap` by rows, done by the context's GPU module.
LabelledMatrix wrap_on_gpu(const Context& context, const AnyCommunicator& comm,
                           const GpuArray& mine);

}  // namespace dnmf::detail

namespace dnmf {

/// Collective over `comm`. As `wrap` by rows of an array in a GPU's memory, for a program that
/// doesn't link CUDA. Throws if the context has no GPU module.
template <Scalar T>
LabelledMatrix wrap_on_gpu(const Context& context, const AnyCommunicator& comm,
                           DenseView<const T, Device> mine) {
  return detail::wrap_on_gpu(context, comm, detail::GpuArray{mine});
}

}  // namespace dnmf

/// The module's part of that.
extern "C" void dnmf_wrap_cuda(const dnmf::AnyCommunicator& comm,
                               const dnmf::detail::GpuArray& mine,
                               std::optional<dnmf::LabelledMatrix>& matrix);
