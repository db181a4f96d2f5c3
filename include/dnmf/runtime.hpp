// The run-time layer: all that the command does, as a library. Include this, not the headers of
// runtime/. It needs nlohmann-json, and no MPI; dnmf::runtime is its CMake target.
#pragma once

#include <dnmf/core/version.hpp>
#include <dnmf/runtime/gpu_arrays.hpp>
#include <dnmf/runtime/session.hpp>
#include <dnmf/runtime/verbs.hpp>

#ifndef DNMF_PRECOMPILED
#include <dnmf/runtime/impl/components.hpp>
#include <dnmf/runtime/impl/convert.hpp>
#include <dnmf/runtime/impl/dataset.hpp>
#include <dnmf/runtime/impl/devices.hpp>
#include <dnmf/runtime/impl/fit.hpp>
#include <dnmf/runtime/impl/generate.hpp>
#include <dnmf/runtime/impl/info.hpp>
#include <dnmf/runtime/impl/loading.hpp>
#include <dnmf/runtime/impl/model.hpp>
#include <dnmf/runtime/impl/open_matrix.hpp>
#include <dnmf/runtime/impl/options.hpp>
#include <dnmf/runtime/impl/placement.hpp>
#include <dnmf/runtime/impl/plan.hpp>
#include <dnmf/runtime/impl/preparing.hpp>
#include <dnmf/runtime/impl/record.hpp>
#include <dnmf/runtime/impl/report.hpp>
#include <dnmf/runtime/impl/report_page.hpp>
#include <dnmf/runtime/impl/report_ranks.hpp>
#include <dnmf/runtime/impl/report_svg.hpp>
#include <dnmf/runtime/impl/run.hpp>
#include <dnmf/runtime/impl/select.hpp>
#include <dnmf/runtime/impl/session.hpp>
#include <dnmf/runtime/impl/settings.hpp>
#include <dnmf/runtime/impl/table.hpp>
#include <dnmf/runtime/impl/transform.hpp>
#include <dnmf/runtime/impl/writing.hpp>
#endif
