add_library(api_pins OBJECT core.cpp components.cpp)
target_link_libraries(api_pins PRIVATE dnmf_test_main dnmf::io)
set_target_properties(api_pins PROPERTIES UNITY_BUILD ON)
if(TARGET dnmf::nccl)
  target_link_libraries(api_pins PRIVATE dnmf::nccl)
  target_compile_definitions(api_pins PRIVATE DNMF_TEST_NCCL)
endif()

dnmf_add_test(api SOURCES stored.cpp ensembles.cpp defaults.cpp PROCESSES 1 3)
target_compile_definitions(test_api PRIVATE DNMF_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

add_test(NAME api-flags
         COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/flags.sh $<TARGET_FILE:dnmf_command>)
add_test(NAME api-records
         COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/records.sh $<TARGET_FILE:dnmf_command>)
add_test(NAME api-manual COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh)

# The pins of the run-time layer, and the manual's page of its settings.
add_executable(settings_page settings_page.cpp runtime.cpp)
target_link_libraries(settings_page PRIVATE dnmf_runtime)
target_include_directories(settings_page PRIVATE ..)
target_compile_options(settings_page PRIVATE -O0)
add_test(NAME api-settings_page COMMAND sh -c "\"$0\" | diff -u \"$1\" -"
                                        $<TARGET_FILE:settings_page> ${PROJECT_SOURCE_DIR}/docs/settings.md)
