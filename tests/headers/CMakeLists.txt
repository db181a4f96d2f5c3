add_test(NAME headers-layers COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/layers.sh)
add_test(NAME headers-designators COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/designators.sh)

# Every header that this build can use and that needs no nvcc.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${DNMF_INCLUDE_DIR} ${DNMF_INCLUDE_DIR}/*.hpp)
if(NOT TARGET dnmf::cuda)
  list(FILTER headers EXCLUDE REGEX "^dnmf/cuda/|/cuda_")
endif()
if(NOT TARGET dnmf::nccl)
  list(FILTER headers EXCLUDE REGEX "nccl")
endif()

# All of them in a unit that a program has twice, so that it links only if all is inline.
foreach(header IN LISTS headers)
  string(MAKE_C_IDENTIFIER ${header} name)
  string(APPEND includes "#include <${header}>\n")
  string(APPEND modules "module ${name} { header \"${DNMF_INCLUDE_DIR}/${header}\" export * }\n")
  file(GENERATE OUTPUT alone/${name}.cpp CONTENT "#include <${header}>\n")
  list(APPEND alone ${CMAKE_CURRENT_BINARY_DIR}/alone/${name}.cpp)
endforeach()
file(GENERATE OUTPUT all_headers.cpp CONTENT "${includes}")
file(GENERATE OUTPUT main.cpp CONTENT "int main() {}\n")
add_library(headers_all OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cpp)
target_link_libraries(headers_all PUBLIC dnmf_program dnmf::mpi dnmf::runtime
                      $<TARGET_NAME_IF_EXISTS:dnmf::cuda> $<TARGET_NAME_IF_EXISTS:dnmf::nccl>)
target_compile_options(headers_all PRIVATE -O0)
add_executable(headers_twice ${CMAKE_CURRENT_BINARY_DIR}/main.cpp)
target_link_libraries(headers_twice PRIVATE headers_all $<TARGET_OBJECTS:headers_all>)

# Each in a unit of its own. That takes minutes, so it is built only when asked for.
add_library(headers_alone OBJECT EXCLUDE_FROM_ALL ${alone})
get_target_property(libraries headers_all LINK_LIBRARIES)
target_link_libraries(headers_alone PRIVATE ${libraries})
target_compile_options(headers_alone PRIVATE -O0)

# clang tells the same in one run: as a submodule, each header sees only what it includes.
find_program(DNMF_CLANG clang++-22)
if(NOT DNMF_CLANG)
  message(STATUS "dnmf: the headers are not tested under clang; the package clang-22 adds that")
  return()
endif()
dnmf_write_flags(headers_all flags.txt)
set(clang ${DNMF_CLANG} @flags.txt -Werror)
set(as_module ${clang} -fmodules -fno-implicit-module-maps -fmodule-name=dnmf -x c++ -c
              -Xclang -fmodules-local-submodule-visibility -Xclang -emit-module
              -Wno-deprecated-literal-operator)  # which nlohmann-json has
# nlohmann-json undefines its own macros as it ends, so it can be read only once.
get_target_property(json_folders nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
find_file(DNMF_JSON_HEADER nlohmann/json.hpp HINTS ${json_folders} REQUIRED)
string(PREPEND modules "module json [system] { header \"${DNMF_JSON_HEADER}\" export * }\n")
file(GENERATE OUTPUT all.modulemap CONTENT "module dnmf {\n${modules}}\n")
add_test(NAME headers-each_alone COMMAND ${as_module} all.modulemap)

# That must notice a header that leans on another's includes.
file(GENERATE OUTPUT whole.hpp CONTENT "#include <vector>\n")
file(GENERATE OUTPUT leaning.hpp CONTENT "std::vector<int> numbers();\n")
file(GENERATE OUTPUT leaning.modulemap CONTENT
     "module dnmf { module a { header \"whole.hpp\" } module b { header \"leaning.hpp\" } }\n")
add_test(NAME headers-a_missing_include_is_noticed COMMAND ${as_module} leaning.modulemap)
set_tests_properties(headers-a_missing_include_is_noticed PROPERTIES
                     PASS_REGULAR_EXPRESSION "leaning.hpp:1:[0-9]+: error")

# Warnings in a template show only once it is instantiated, and some only once it is optimised.
add_test(NAME headers-solver_under_clang
         COMMAND ${clang} -O2 -c ${PROJECT_SOURCE_DIR}/examples/first_factorisation.cpp)
# ctest begins with the costliest tests.
set_tests_properties(headers-each_alone headers-solver_under_clang PROPERTIES COST 70)
