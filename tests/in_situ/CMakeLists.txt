dnmf_add_test(in_situ SOURCES numbered.cpp online.cpp smooth.cpp PROCESSES 1 4)
