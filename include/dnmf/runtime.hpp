// The run-time layer: all that the command does, as a library. Include this, not the headers of
// runtime/. It needs nlohmann-json, and no MPI; dnmf::runtime is its CMake target.
#pragma once

#include <dnmf/core/version.hpp>
#include <dnmf/runtime/data/gpu_arrays.hpp>
#include <dnmf/runtime/verbs/online.hpp>
#include <dnmf/runtime/verbs/session.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>

#ifndef DNMF_PRECOMPILED
#include <dnmf/runtime/data/dataset_definitions.hpp>
#include <dnmf/runtime/data/open_matrix_definitions.hpp>
#include <dnmf/runtime/data/preparing.hpp>
#include <dnmf/runtime/data/writing_definitions.hpp>
#include <dnmf/runtime/model/components_definitions.hpp>
#include <dnmf/runtime/model/errors.hpp>
#include <dnmf/runtime/model/loading.hpp>
#include <dnmf/runtime/model/model_definitions.hpp>
#include <dnmf/runtime/model/predictions.hpp>
#include <dnmf/runtime/model/record_definitions.hpp>
#include <dnmf/runtime/report/page_definitions.hpp>
#include <dnmf/runtime/report/ranks.hpp>
#include <dnmf/runtime/report/report.hpp>
#include <dnmf/runtime/report/svg_definitions.hpp>
#include <dnmf/runtime/report/tables.hpp>
#include <dnmf/runtime/settings/devices.hpp>
#include <dnmf/runtime/settings/options_definitions.hpp>
#include <dnmf/runtime/settings/placement_definitions.hpp>
#include <dnmf/runtime/settings/settings_definitions.hpp>
#include <dnmf/runtime/settings/table.hpp>
#include <dnmf/runtime/verbs/attribute.hpp>
#include <dnmf/runtime/verbs/bootstrap.hpp>
#include <dnmf/runtime/verbs/convert.hpp>
#include <dnmf/runtime/verbs/fit.hpp>
#include <dnmf/runtime/verbs/generate.hpp>
#include <dnmf/runtime/verbs/info.hpp>
#include <dnmf/runtime/verbs/online_definitions.hpp>
#include <dnmf/runtime/verbs/plan.hpp>
#include <dnmf/runtime/verbs/predict.hpp>
#include <dnmf/runtime/verbs/run.hpp>
#include <dnmf/runtime/verbs/select.hpp>
#include <dnmf/runtime/verbs/session_definitions.hpp>
#include <dnmf/runtime/verbs/transform.hpp>
#endif
