dnmf_add_test(io SOURCES files.cpp text.cpp tables.cpp options.cpp binary.cpp containers.cpp
              handles.cpp sharing.cpp stacks.cpp LIBRARIES dnmf::io)
dnmf_add_mpi_test(io 4 test_io [shared])
add_test(NAME io-command COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/command.sh
                                 $<TARGET_FILE:dnmf_command> ${MPIEXEC_EXECUTABLE})
set_tests_properties(io-command PROPERTIES PROCESSORS 2 TIMEOUT 600
                     ENVIRONMENT "${DNMF_TEST_ENVIRONMENT}")

add_executable(test_io_bare bare.cpp)
target_link_libraries(test_io_bare PRIVATE dnmf_program)
target_compile_options(test_io_bare PRIVATE -O0)
add_test(NAME io-bare COMMAND test_io_bare)
