add_library(misuse_mended OBJECT misuse.cpp)
target_link_libraries(misuse_mended PRIVATE dnmf_precompiled)
target_compile_options(misuse_mended PRIVATE -O0)
dnmf_write_flags(misuse_mended flags.txt)

# The error must name the cause, in words that match PATTERN.
function(dnmf_add_misuse name pattern)
  string(TOUPPER ${name} macro)
  add_test(NAME misuse-${name}
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/refused.sh ${pattern} ${CMAKE_CXX_COMPILER}
                   @flags.txt -fsyntax-only -DDNMF_${macro} ${CMAKE_CURRENT_SOURCE_DIR}/misuse.cpp)
endfunction()

dnmf_add_misuse(rule_without_update "rule.update.* invalid")
dnmf_add_misuse(extrapolated_state "needs.the.state")
dnmf_add_misuse(partition_as_batcher "batcher.plan.* invalid")
dnmf_add_misuse(device_memory_on_the_host "Host.*Device")

if(CMAKE_CUDA_COMPILER_LOADED)
  add_library(misuse_device_mended OBJECT device.cu)
  target_link_libraries(misuse_device_mended PRIVATE dnmf_program dnmf::cuda)
  add_test(NAME misuse-host_memory_on_a_device
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/refused.sh "conversion from.*Host.*Device"
                   ${CMAKE_CUDA_COMPILER} -std=c++20 --expt-relaxed-constexpr --extended-lambda -ptx
                   -I${DNMF_INCLUDE_DIR} -I${DNMF_RANDOM123_DIR} -DDNMF_HOST_MEMORY_ON_A_DEVICE
                   ${CMAKE_CURRENT_SOURCE_DIR}/device.cu)
endif()
