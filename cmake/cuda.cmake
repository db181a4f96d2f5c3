# How nvcc builds this project's own programs. Without it they are left out.

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  if(NOT CUDAToolkit_NVCC_EXECUTABLE)
    message(STATUS "dnmf: the CUDA toolkit has no nvcc, so the command will have no GPU support")
    return()
  endif()
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "GPUs to build for; OFF for sm_80, sm_90 and PTX")
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
if(DNMF_CCACHE AND NOT DEFINED CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${DNMF_CCACHE})
endif()
list(PREPEND CMAKE_CUDA_COMPILER_LAUNCHER bash ${CMAKE_CURRENT_LIST_DIR}/separate_lambdas.sh)

set(CMAKE_CUDA_FLAGS_RELEASE -O1)  # of the host's code, which only launches kernels
set(options -Xcompiler=-Wall)
if(NOT CMAKE_CUDA_ARCHITECTURES)
  # The kernels use nothing that sm_80 lacks, so one pass of the front end serves both.
  list(APPEND options -arch=compute_80 "-code=sm_80$<COMMA>sm_90$<COMMA>compute_80")
endif()
if(DNMF_BUILD_TESTS)  # The simulated device reads the PTX from the programs.
  list(APPEND options -Xfatbin=-compress=false)
endif()
if(DNMF_WERROR)
  list(APPEND options -Werror=all-warnings)
endif()
target_compile_options(dnmf_program INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")

# The solver on a GPU, instantiated once. Whoever links it provides dnmf_precompiled.
add_library(dnmf_precompiled_cuda STATIC ${PROJECT_SOURCE_DIR}/bindings/c/compiled/cuda_solver.cu)
target_compile_definitions(dnmf_precompiled_cuda PUBLIC DNMF_PRECOMPILED)
target_link_libraries(dnmf_precompiled_cuda PUBLIC dnmf_program dnmf::cuda)
set_target_properties(dnmf_precompiled_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON)
