# How this project's own programs are built. None of it reaches a project that only uses dnmf.

option(DNMF_WERROR "Make warnings errors" ${DNMF_BUILD_TESTS})
option(DNMF_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2")
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_program(DNMF_CCACHE ccache)
if(DNMF_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${DNMF_CCACHE})
endif()

# Every program of the project links this.
add_library(dnmf_program INTERFACE)
target_link_libraries(dnmf_program INTERFACE dnmf::dnmf)
set(DNMF_WARNINGS -Wall -Wextra)
target_compile_options(dnmf_program INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${DNMF_WARNINGS}>")
if(DNMF_WERROR)
  target_compile_options(dnmf_program INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()
if(DNMF_SANITIZE)
  # The checks of every pointer's use add a third to the build, and the address sanitizer reports a
  # null or wild pointer without them.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all
                 -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
  target_compile_options(dnmf_program INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-g1>")
  target_link_options(dnmf_program INTERFACE ${sanitizers})
  # Instrumented code misleads this warning, in std::regex for one. The plain build keeps it.
  target_compile_options(dnmf_program INTERFACE
                         $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>)
endif()
