dnmf_add_test(models SOURCES gaps.cpp unmixing.cpp automatic.cpp minima.cpp terms.cpp promises.cpp
              lacking_columns.cpp groups.cpp noisy.cpp LIBRARIES dnmf_runtime PROCESSES 1 4)
# On four processes these take minutes under the sanitizers, which see the same layouts in runtime.
set_property(TEST models-np4 PROPERTY LABELS "")
