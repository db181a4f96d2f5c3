// The settings of the GPU backend. This file needs no CUDA.
#pragma once

namespace dnmf {

struct CudaOptions {
  /// Streams, each with a batch in flight; from 1 to 64. Two or more overlap uploads with work.
  int queue_size = 3;
  /// As CUDA numbers them. By default a lone process uses the GPU that holds its matrix, or else
  /// the current device, and the processes of a host take its GPUs in turn.
  int device = -1;
  /// Lets cuBLAS multiply a dense float A on tensor cores, with operands rounded to 11 bits.
  bool tf32 = false;
  /// Rounds a dense float A to bfloat16 (8 bits) as it is uploaded. Sums stay in float.
  bool bf16 = false;
  /// Of the host, for the start and for copies; 0 as for Cpu.
  int threads = 0;
};

}  // namespace dnmf
