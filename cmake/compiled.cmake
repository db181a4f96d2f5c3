# The heavy parts of the library, compiled once for the command, libdnmf, the Python module, the
# tests and any program that links dnmf::compiled. None of it needs MPI. Under DNMF_PRECOMPILED the
# headers only declare them.

function(dnmf_add_compiled target)
  add_library(${target} STATIC ${ARGN})
  target_compile_definitions(${target} PUBLIC DNMF_PRECOMPILED)
  target_link_libraries(${target} PUBLIC dnmf_program)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  if(NOT PROJECT_IS_TOP_LEVEL)  # an application's debug build should not slow these down
    target_compile_options(${target} PRIVATE -O2)
  endif()
endfunction()

# The solver's templates.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bindings/c/compiled/*.cpp)
dnmf_add_compiled(dnmf_precompiled ${sources})

# The run-time layer. Each header of definitions that runtime.hpp lists is a unit, but for these
# groups, whose members only decide and describe. They share the time that their includes take, and
# need little optimising.
set(group_verbs settings/options_definitions model/record_definitions verbs/fit verbs/transform
                verbs/session_definitions verbs/online_definitions verbs/plan verbs/run verbs/convert)
set(group_model model/model_definitions model/loading model/components_definitions report/report
                report/page_definitions report/ranks report/svg_definitions report/tables)
set(group_settings settings/table settings/settings_definitions settings/placement_definitions)
# These compute, so they keep the optimisation of the build.
set(group_assess model/errors model/predictions verbs/attribute verbs/bootstrap verbs/predict)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${DNMF_INCLUDE_DIR}/dnmf/runtime.hpp)
file(READ ${DNMF_INCLUDE_DIR}/dnmf/runtime.hpp listed)
string(REGEX REPLACE ".*#ifndef DNMF_PRECOMPILED" "" listed "${listed}")
string(REGEX MATCHALL "[a-z]+/[a-z_]+[.]hpp" headers "${listed}")
list(TRANSFORM headers REPLACE "[.]hpp$" "")
list(REMOVE_ITEM headers ${group_verbs} ${group_model} ${group_settings} ${group_assess})
set(sources)
foreach(name IN ITEMS verbs model settings assess ${headers})
  set(unit ${PROJECT_BINARY_DIR}/runtime/${name}.cpp)
  set(members ${name})
  if(DEFINED group_${name})
    set(members ${group_${name}})
  endif()
  if(DEFINED group_${name} AND NOT name STREQUAL assess)
    set_source_files_properties(${unit} PROPERTIES COMPILE_OPTIONS -O$<NOT:$<BOOL:${DNMF_SANITIZE}>>)
  endif()
  list(TRANSFORM members REPLACE ".+" "#include <dnmf/runtime/\\0.hpp>\n")
  string(JOIN "" includes ${members})
  file(CONFIGURE OUTPUT ${unit} CONTENT "${includes}")
  list(APPEND sources ${unit})
endforeach()
dnmf_add_compiled(dnmf_runtime ${sources})
target_link_libraries(dnmf_runtime PUBLIC dnmf_precompiled dnmf::runtime)

# Instrumented code is slow to optimise, and only the kernels run long enough to repay that.
if(DNMF_SANITIZE)
  target_compile_options(dnmf_precompiled PRIVATE -Og)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/bindings/c/compiled/kernels.cpp
                              PROPERTIES COMPILE_OPTIONS -O1)
  target_compile_options(dnmf_runtime PRIVATE -O0)
endif()

# What applications link. It has none of this project's own compiler options.
add_library(dnmf_compiled INTERFACE)
add_library(dnmf::compiled ALIAS dnmf_compiled)
target_link_libraries(dnmf_compiled INTERFACE $<LINK_ONLY:dnmf_runtime> dnmf::runtime)
target_compile_definitions(dnmf_compiled INTERFACE DNMF_PRECOMPILED)
if(DNMF_INSTALL AND DNMF_BUILD_LIBRARY)
  install(TARGETS dnmf_precompiled dnmf_runtime)
endif()
