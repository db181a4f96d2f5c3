dnmf_add_test(in_situ SOURCES numbered.cpp online.cpp smooth.cpp PROCESSES 1 4)
# One unit, since the headers take longer than the tests.
set_target_properties(test_in_situ PROPERTIES UNITY_BUILD ON)
