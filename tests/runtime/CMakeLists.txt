dnmf_add_test(runtime SOURCES settings.cpp models.cpp hooks.cpp sessions.cpp assessing.cpp in_situ.cpp
              allocations.cpp LIBRARIES dnmf_runtime PROCESSES 1 3)
set_source_files_properties(allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
