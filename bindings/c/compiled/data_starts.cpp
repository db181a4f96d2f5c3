// The starts drawn from the data and the primitives under them, compiled once for all of this
// project's programs.
#include <dnmf/solve/starts.hpp>

namespace dnmf::detail {
template std::vector<double> singular_values(const AnyMatrix<float>&, const DataStart&);
template std::vector<double> singular_values(const AnyMatrix<double>&, const DataStart&);
template FactorPair<float> nndsvd_start(const AnyMatrix<float>&, const DataStart&, bool);
template FactorPair<double> nndsvd_start(const AnyMatrix<double>&, const DataStart&, bool);
template FactorPair<float> kmeans_start(const AnyMatrix<float>&, const DataStart&);
template FactorPair<double> kmeans_start(const AnyMatrix<double>&, const DataStart&);
template MakeStart<float> data_start<float>;
template MakeStart<double> data_start<double>;

namespace linalg {
template Clustering<float> kmeans(const AnyMatrix<float>&, const KMeansOptions&);
template Clustering<double> kmeans(const AnyMatrix<double>&, const KMeansOptions&);
template TruncatedSvd<float> truncated_svd(const AnyMatrix<float>&, const SvdOptions&);
template TruncatedSvd<double> truncated_svd(const AnyMatrix<double>&, const SvdOptions&);
}  // namespace linalg
}  // namespace dnmf::detail
