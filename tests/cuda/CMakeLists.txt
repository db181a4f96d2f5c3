# One set of tests, linked twice: to the simulated device, and to CUDA for a host with a GPU.
if(NOT TARGET dnmf_precompiled_cuda OR NOT TARGET dnmf::nccl)
  message(STATUS "dnmf: no GPU tests; they need nvcc and NCCL")
  return()
endif()

# NVIDIA's headers without its libraries.
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM
                           INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${DNMF_NCCL_DIR})
target_link_libraries(cuda_headers INTERFACE ${CMAKE_DL_LIBS})

add_library(cuda_results OBJECT results.cpp weights.cpp)
target_link_libraries(cuda_results PUBLIC dnmf_test_main cuda_headers)
set_target_properties(cuda_results PROPERTIES UNITY_BUILD ON)

add_library(cuda_fit OBJECT fit.cu)
target_link_libraries(cuda_fit PRIVATE dnmf_test_main dnmf_precompiled_cuda)

# dnmf_add_command_test(NAME LABEL [VARIABLE=VALUE ...]) registers command.sh.
function(dnmf_add_command_test name label)
  add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/command.sh
                                $<TARGET_FILE:dnmf_command> ${MPIEXEC_EXECUTABLE})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 600 SKIP_RETURN_CODE 77
                       ENVIRONMENT "${DNMF_TEST_ENVIRONMENT};${ARGN}")
endfunction()

dnmf_add_test(cuda SOURCES hardware.cpp PROCESSES 1 2 LABELS gpu
              LIBRARIES cuda_results cuda_fit dnmf_precompiled_cuda dnmf_precompiled dnmf::nccl)
dnmf_add_command_test(cuda-command gpu)
dnmf_add_mpi_test(cuda-large 1 test_cuda [large])
set_property(TEST cuda-large-np1 PROPERTY LABELS gpu)

# What tests/gpu.sh builds.
add_custom_target(dnmf_gpu_programs)
add_dependencies(dnmf_gpu_programs test_cuda dnmf_command dnmf_cuda_module
                 example_several_gpus benchmark_gpu)

# Its device memory is a mapping of its own, which the sanitizers know nothing of.
if(NOT DNMF_SANITIZE)
  add_subdirectory(simulated)
endif()
