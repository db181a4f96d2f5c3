# The simulated device, linked to the objects that nvcc has made for hardware.

add_library(simulated_device OBJECT streams.cpp memory.cpp kernels.cpp libraries.cpp nccl.cpp
                                    ptx/parser.cpp ptx/instructions.cpp ptx/grid.cpp)
target_link_libraries(simulated_device PUBLIC dnmf_program dnmf::mpi cuda_headers
                      PRIVATE dnmf_omits_fields)  # in CUDA's structs
set_target_properties(simulated_device PROPERTIES POSITION_INDEPENDENT_CODE ON)

# Vectors, and a fused multiply-add that is no call, make kernels several times quicker.
include(CheckCXXSourceRuns)
check_cxx_source_runs(
    "int main() { return !__builtin_cpu_supports(\"avx2\") || !__builtin_cpu_supports(\"fma\"); }"
    DNMF_HOST_HAS_AVX2)
if(DNMF_HOST_HAS_AVX2)
  set_source_files_properties(ptx/instructions.cpp ptx/grid.cpp
                              PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
endif()

# dnmf_simulate(TARGET REAL) gives a target the objects of a real one, with the simulated device in
# place of NVIDIA's libraries.
function(dnmf_simulate target real)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${real}>
                 $<TARGET_OBJECTS:dnmf_precompiled_cuda>)
  target_link_libraries(${target} PRIVATE simulated_device)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

dnmf_add_test(simulated_gpu SOURCES reset.cpp queue.cpp jobs.cpp faults.cpp
              LIBRARIES cuda_results dnmf_precompiled PROCESSES 1 2 3 LABELS simulated-gpu)
dnmf_simulate(test_simulated_gpu cuda_fit)
set_property(TEST simulated_gpu-np1 APPEND PROPERTY ENVIRONMENT SIMULATED_GPU_RUNS_ALL=1)
dnmf_add_mpi_test(simulated_gpu-large 1 test_simulated_gpu [large])
set_property(TEST simulated_gpu-large-np1 PROPERTY LABELS simulated-gpu)

# The command's module. Its calls of MPI_Allreduce must reach the simulated device's.
add_library(simulated_module MODULE)
dnmf_simulate(simulated_module dnmf_cuda_module)
target_link_options(simulated_module PRIVATE LINKER:-Bsymbolic-functions)
dnmf_add_command_test(simulated_gpu-command simulated-gpu
                      DNMF_CUDA_MODULE=$<TARGET_FILE:simulated_module>)

add_executable(simulated_example)
dnmf_simulate(simulated_example example_several_gpus)
dnmf_add_mpi_test(simulated_gpu-example 2 simulated_example)
set_property(TEST simulated_gpu-example-np2 PROPERTY LABELS simulated-gpu)

# For trying the benchmark's own code. Its times mean nothing.
add_executable(simulated_benchmark EXCLUDE_FROM_ALL)
dnmf_simulate(simulated_benchmark benchmark_gpu)

foreach(program IN ITEMS simulated_example simulated_benchmark)
  target_link_libraries(${program} PRIVATE dnmf_precompiled)
endforeach()

# What `tests/gpu.sh --simulated` builds.
add_custom_target(dnmf_simulated_programs)
add_dependencies(dnmf_simulated_programs test_simulated_gpu dnmf_command simulated_module
                 simulated_example simulated_benchmark)
