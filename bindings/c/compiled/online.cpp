// The online fit.
#include <dnmf/online/learner.hpp>

template class dnmf::detail::Learner<float>;
template class dnmf::detail::Learner<double>;
