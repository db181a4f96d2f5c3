# The package as the build folder has it, so the engine is not compiled again. install.sh tests pip.
if(NOT TARGET dnmf_python OR NOT TARGET dnmf_command)
  return()
endif()

set(environment ${DNMF_TEST_ENVIRONMENT} PYTHONPATH=${PROJECT_BINARY_DIR}/python
                PYTHONDONTWRITEBYTECODE=1 DNMF=$<TARGET_FILE:dnmf_command>
                MPIEXEC=${MPIEXEC_EXECUTABLE})
if(TARGET simulated_module)
  list(APPEND environment DNMF_SIMULATED_MODULE=$<TARGET_FILE:simulated_module>)
endif()

file(GLOB suites CONFIGURE_DEPENDS test_*.py ../api/test_*.py)
foreach(suite IN LISTS suites)
  cmake_path(GET suite STEM name)
  string(REPLACE test_ python- name ${name})
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${suite})
  # Each uses one core, and so fills the gap beside another long test.
  set_tests_properties(${name} PROPERTIES LABELS python TIMEOUT 600 COST 10
                       ENVIRONMENT "${environment}")
endforeach()
