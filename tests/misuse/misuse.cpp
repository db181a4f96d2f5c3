// Mistakes that must not compile. With no macro defined, each is replaced by the right code.
#include <dnmf/dnmf.hpp>

namespace misuse {

struct Rule {
  static constexpr auto product = dnmf::Product::linear;
  void summary(auto& step, auto y, auto s) const { step.gram(y, s); }
#ifndef DNMF_RULE_WITHOUT_UPDATE
  void update(auto& step, auto x, auto p, auto s) const { step.scale_by_ratio(x, p, s); }
#endif
};

#ifdef DNMF_PARTITION_AS_BATCHER
using Batcher = dnmf::RowPartition;
#else
using Batcher = dnmf::ColinearBatcher;
#endif

#ifdef DNMF_DEVICE_MEMORY_ON_THE_HOST
using View = dnmf::DenseView<float, dnmf::Device>;
#else
using View = dnmf::DenseView<float>;
#endif

#ifdef DNMF_EXTRAPOLATED_STATE
[[maybe_unused]] const dnmf::Extrapolated quicker{dnmf::Bcd{}};
#else
[[maybe_unused]] const dnmf::Extrapolated quicker{dnmf::Bpp{}};
#endif

void wrap(View view) { dnmf::wrap(dnmf::SelfCommunicator{}, view); }

void factorize(const dnmf::DenseMatrix<float>& a) {
  dnmf::factorize(a, Rule{}, Batcher{}, {.rank = 2});
}

}  // namespace misuse
