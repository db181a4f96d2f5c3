dnmf_add_test(safety SOURCES files.cpp application.cpp PROCESSES 1 3)

add_executable(test_mpi_state mpi_state.cpp)
target_link_libraries(test_mpi_state PRIVATE dnmf_program dnmf::mpi)
dnmf_add_mpi_test(mpi_state 1 test_mpi_state)

add_test(NAME safety-configure
         COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/configure.sh ${CMAKE_CXX_COMPILER})

# The sanitizers take memory and address space of their own, and can't run under strace.
if(NOT TARGET dnmf_command OR DNMF_SANITIZE)
  return()
endif()
add_library(no_locks MODULE no_locks.cpp)
foreach(name IN ITEMS limits publishing signals)
  add_test(NAME safety-${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh $<TARGET_FILE:dnmf_command>
                   ${MPIEXEC_EXECUTABLE} $<TARGET_FILE:no_locks>)
  set_tests_properties(safety-${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${DNMF_TEST_ENVIRONMENT}")
endforeach()
set_tests_properties(safety-limits PROPERTIES COST 60)
