// Measures a model's error in each row and column of its matrix.
#pragma once

#include <dnmf/assess/line_errors.hpp>
#include <dnmf/runtime/model/record.hpp>

namespace dnmf::detail {

/// The matrix, with its entries counting as the settings say.
template <Scalar T>
Observations<T> observations_of(const PreparedMatrix<T>& matrix, const Settings& settings,
                                const Budget& budget) {
  const Objective objective = job_at_rank(settings, 1).objective;
  return {matrix.a, matrix.weights, objective.beta, objective.known, budget};
}

template <Scalar T>
void keep_errors(ModelState& model, const LineErrors<T>& errors) {
  model.extras.insert_or_assign("row_errors", errors.rows);
  model.extras.insert_or_assign("column_errors", errors.cols);
}

template <Scalar T>
void add_errors(ModelState& model, const PreparedMatrix<T>& matrix) {
  const Factors<T>& factors = std::get<Factors<T>>(model.factors);
  const Observations<T> data = observations_of(matrix, model.settings, model.budget);
  keep_errors(model, ErrorPass<T>{data, factors.w, factors.h}.measure());
}

#ifdef DNMF_PRECOMPILED
template void add_errors(ModelState&, const PreparedMatrix<float>&);
template void add_errors(ModelState&, const PreparedMatrix<double>&);
#endif

}  // namespace dnmf::detail
