dnmf_add_test(models SOURCES gaps.cpp unmixing.cpp automatic.cpp minima.cpp terms.cpp promises.cpp
              lacking_columns.cpp groups.cpp noisy.cpp LIBRARIES dnmf_runtime PROCESSES 1 4)
