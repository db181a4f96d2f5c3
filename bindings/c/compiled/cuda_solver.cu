// The solver on a GPU, compiled once for all of this project's programs.
#include <dnmf/cuda/backend.cuh>

namespace dnmf::detail {
template class gpu::CudaStep<float>;
template class gpu::CudaStep<double>;
template gpu::OpenScanner<float> gpu::open_scanner<float>;
template gpu::OpenScanner<double> gpu::open_scanner<double>;
template OpenFit<Cuda, float> open_fit<Cuda, float>;
template OpenFit<Cuda, double> open_fit<Cuda, double>;
template OpenMethod<Cuda, float> open_method<Cuda, float>;
template OpenMethod<Cuda, double> open_method<Cuda, double>;
}  // namespace dnmf::detail
