find_package(Catch2 REQUIRED)

# Tables of cases leave fields out. The library, its doors and its examples keep the warning. Link
# this last, because clang lets a later -Wextra turn the warning on again.
add_library(dnmf_omits_fields INTERFACE)
target_compile_options(dnmf_omits_fields INTERFACE
                       $<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>)

add_library(dnmf_test_main STATIC support/main.cpp support/textbook.cpp support/cases.cpp)
target_link_libraries(dnmf_test_main PUBLIC dnmf_precompiled dnmf::mpi Catch2::Catch2
                      dnmf_omits_fields)
target_include_directories(dnmf_test_main PUBLIC .)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_include_directories(dnmf_test_main PUBLIC support/catch2_v3)
endif()
target_compile_definitions(dnmf_test_main PUBLIC CATCH_CONFIG_FAST_COMPILE)
# Tests are many and small, so their own code is built for a quick build.
target_compile_options(dnmf_test_main PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)

# What tests/run.sh builds again under the sanitizers, to run the tests labelled `sanitize`.
add_custom_target(dnmf_unit_tests)

# dnmf_add_test(NAME SOURCES ... [LIBRARIES ...] [PROCESSES 1 3] [LABELS ...])
# Builds test_NAME and registers it as NAME-npN for each process count. The sanitizers run the
# first two counts, without the cases tagged [long]. The sources are one unit, since the headers
# take longer than the tests.
function(dnmf_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;PROCESSES;LABELS")
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE dnmf_test_main ${arg_LIBRARIES})
  set_target_properties(test_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_dependencies(dnmf_unit_tests test_${name})
  if(NOT arg_PROCESSES)
    set(arg_PROCESSES 1)
  endif()
  list(SUBLIST arg_PROCESSES 0 2 sanitized)
  if(DNMF_SANITIZE)
    set(left_out "~[long]~[.]")
  endif()
  foreach(count IN LISTS arg_PROCESSES)
    dnmf_add_mpi_test(${name} ${count} test_${name} ${left_out})
    set_property(TEST ${name}-np${count} PROPERTY LABELS ${arg_LABELS})
    if(count IN_LIST sanitized)
      set_property(TEST ${name}-np${count} APPEND PROPERTY LABELS sanitize)
    endif()
  endforeach()
endfunction()

file(GLOB areas CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(area IN LISTS areas)
  cmake_path(GET area PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
