if(NOT TARGET dnmf_command)
  return()
endif()
foreach(name IN ITEMS assessing planning resuming usage)
  add_test(NAME command-${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh $<TARGET_FILE:dnmf_command> ${MPIEXEC_EXECUTABLE})
  set_tests_properties(command-${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${DNMF_TEST_ENVIRONMENT}")
endforeach()
