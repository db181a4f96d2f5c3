if(NOT DNMF_INSTALL OR NOT PROJECT_IS_TOP_LEVEL OR DNMF_SANITIZE)
  return()
endif()

foreach(component IN ITEMS mpi io runtime cuda nccl)
  if(TARGET dnmf::${component})
    list(APPEND components ${component})
  endif()
endforeach()
set(environment CXX=${CMAKE_CXX_COMPILER} MPIEXEC=${MPIEXEC_EXECUTABLE} ${DNMF_TEST_ENVIRONMENT})
set(cases archive components git folder)
set(installing package-archive package-components)
if(TARGET dnmf::c)
  list(APPEND environment MPICC=${MPI_C_COMPILER} MPIFC=$<$<TARGET_EXISTS:dnmf::fortran>:${MPI_Fortran_COMPILER}>)
  list(APPEND cases compiled)
  list(APPEND installing package-compiled)
endif()

foreach(case IN LISTS cases)
  add_test(NAME package-${case} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/consume.sh ${case}
                                        ${PROJECT_BINARY_DIR} ${components})
  # ctest begins with the costliest tests, so that no core waits for one of these at the end.
  set_tests_properties(package-${case} PROPERTIES TIMEOUT 900 COST 60 ENVIRONMENT "${environment}")
endforeach()
# These write the build's install manifest.
set_tests_properties(${installing} PROPERTIES RESOURCE_LOCK install)
