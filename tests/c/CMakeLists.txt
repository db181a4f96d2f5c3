# The C and Fortran doors, from programs in those languages.
if(NOT TARGET dnmf::c OR DNMF_SANITIZE)
  return()
endif()

dnmf_add_hpc_program(test_c calls.c)
dnmf_add_mpi_test(c-calls 1 test_c)
dnmf_add_mpi_test(c-calls 2 test_c)
if(TARGET dnmf::fortran AND TARGET MPI::MPI_Fortran)
  dnmf_add_hpc_program(test_fortran calls.f90)
  dnmf_add_mpi_test(fortran-calls 1 test_fortran)
  add_test(NAME fortran-temporaries
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/temporaries.sh ${CMAKE_Fortran_COMPILER}
                   $<TARGET_PROPERTY:dnmf_fortran,Fortran_MODULE_DIRECTORY>)
endif()
