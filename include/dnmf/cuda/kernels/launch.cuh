// How kernels are launched, what their threads share, and the plain loop over entries.
#pragma once

#include <dnmf/cuda/lane.hpp>

namespace dnmf::detail::gpu {

inline constexpr int warp_size = 32;

/// A kernel is a value: each of `threads` threads of a block calls it, with the block's `Shared`.
template <class K>
concept Kernel = std::copy_constructible<K> && requires {
  typename K::Shared;
  { K::threads } -> std::convertible_to<int>;
};

extern __shared__ float4 shared_memory[];

template <Kernel K>
__global__ void __launch_bounds__(K::threads) run_kernel(const K kernel) {
  kernel(*reinterpret_cast<typename K::Shared*>(shared_memory));
}

/// What the runtime knows a kernel by.
template <Kernel K>
const void* address_of_kernel() {
  void (*const function)(K) = run_kernel<K>;
  return reinterpret_cast<const void*>(function);
}

/// The bytes of shared memory in a block. A kernel must be allowed more than 48 KiB, as it is here.
template <Kernel K>
int allow_shared_memory() {
  constexpr int bytes = sizeof(typename K::Shared);
  if constexpr (bytes > 48_KiB) {
    check(cudaFuncSetAttribute(address_of_kernel<K>(), cudaFuncAttributeMaxDynamicSharedMemorySize,
                               bytes),
          "give a kernel shared memory");
  }
  return bytes;
}

/// How many of a kernel's blocks the GPU runs at once, but no more than a tally has slots.
template <Kernel K>
Index resident_blocks(const DeviceStream& lane) {
  const DeviceScope scope{lane.device};
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, address_of_kernel<K>(), K::threads,
                                                      allow_shared_memory<K>()),
        "size a kernel's grid");
  const Index most = std::max<Index>(DeviceSizes::tally_slots / lane.processors, 1);
  return std::min(std::clamp<Index>(each, 1, most) * lane.processors, DeviceSizes::tally_slots);
}

template <Kernel K>
void launch(const DeviceStream& lane, Index blocks, const K& kernel) {
  if (blocks == 0) return;
  const DeviceScope scope{lane.device};
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(blocks);
  config.blockDim = dim3(K::threads);
  config.dynamicSmemBytes = allow_shared_memory<K>();
  config.stream = lane.stream;
  check(cudaLaunchKernelEx(&config, run_kernel<K>, kernel), "launch a kernel");
}

/// How many blocks to launch for so many items, which they take in turn.
inline Index blocks_for(const DeviceStream& lane, Index items) {
  return std::min({items, 8 * lane.processors, DeviceSizes::tally_slots});
}

/// Sixteen bytes, which one instruction loads.
template <Scalar T>
struct alignas(16) Packet {
  static constexpr int size = 16 / sizeof(T);
  T at[size];

  __device__ static Packet load(const T* from) { return *reinterpret_cast<const Packet*>(from); }
  __device__ void store(T* to) const { *reinterpret_cast<Packet*>(to) = *this; }
};

template <Scalar T, Scalar Sum = T>
__device__ Sum dot(const Packet<T>& left, const Packet<T>& right) {
  Sum sum = 0;
#pragma unroll
  for (int l = 0; l < Packet<T>::size; ++l) sum += Sum{left.at[l]} * right.at[l];
  return sum;
}

/// What the thread whose number differs by `bits` passes. The whole warp must call it.
template <Scalar T>
__device__ T exchange_in_warp(T value, int bits) {
  return __shfl_xor_sync(0xffffffffU, value, bits);
}

/// The sum over each `team` neighbouring threads, a power of two. The whole warp must call it.
template <Scalar T>
__device__ T sum_over_team(T value, int team) {
  for (int distance = team / 2; distance > 0; distance /= 2) {
    value += exchange_in_warp(value, distance);
  }
  return value;
}

/// Shared memory for adding up a number from each thread.
struct BlockSum {
  double warps[warp_size];

  /// The block's own slot of a tally gains the sum, if there is a tally. All threads call it, once.
  __device__ void add_to(double* tally, double value) {
    if (tally == nullptr) return;
    value = sum_over_team(value, warp_size);
    if (threadIdx.x % warp_size == 0) warps[threadIdx.x / warp_size] = value;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) value += warps[warp];
    tally[blockIdx.x] += value;
  }
};

/// work(i, j) for each entry of a shape, with neighbouring threads on neighbouring entries of a
/// row.
template <std::copy_constructible Work, bool Adds>
struct EachEntry {
  static constexpr int threads = 256;
  using Shared = BlockSum;

  Shape shape;
  Work work;
  double* tally;

  __device__ void operator()(Shared& shared) const {
    const unsigned first = blockIdx.x * threads + threadIdx.x, step = gridDim.x * threads;
    const Index down = step / shape.cols, across = step % shape.cols;
    double sum = 0;
    for (Index i = first / shape.cols, j = first % shape.cols; i < shape.rows;) {
      if constexpr (Adds) {
        sum += work(i, j);
      } else {
        work(i, j);
      }
      i += down;
      j += across;
      if (j >= shape.cols) ++i, j -= shape.cols;
    }
    if constexpr (Adds) shared.add_to(tally, sum);
  }
};

template <std::copy_constructible Work>
void for_each(const DeviceStream& lane, Shape shape, const Work& work) {
  using K = EachEntry<Work, false>;
  launch(lane, blocks_for(lane, divide_up(shape.size(), K::threads)), K{shape, work, nullptr});
}

/// As `for_each`; and a lane's slots of a tally, if given, gain what the calls return.
template <std::copy_constructible Term>
void add_up(const DeviceStream& lane, Shape shape, double* tally, const Term& term) {
  using K = EachEntry<Term, true>;
  launch(lane, blocks_for(lane, divide_up(shape.size(), K::threads)), K{shape, term, tally});
}

/// total += each of `count` matrices that are laid out like it, one after another, in their order.
template <Scalar T>
void add_parts(const DeviceStream& lane, View<T> total, const T* parts, Index count) {
  const Index apart = values_in(total);
  for_each(lane, total.shape(), [=] __device__(Index i, Index j) {
    const T* const first = parts + i * total.row_stride + j;
    double sum = total(i, j);
#pragma unroll 8
    for (Index part = 0; part < count; ++part) sum += first[part * apart];
    total(i, j) = static_cast<T>(sum);
  });
}

}  // namespace dnmf::detail::gpu
