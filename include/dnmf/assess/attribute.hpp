// Finds which few components of a catalogue each sample has, and how much of each.
#pragma once

#include <dnmf/assess/samples.hpp>

namespace dnmf {

/// Every process must give the same options.
struct AttributeOptions {
  Axis samples = Axis::rows;  ///< With rows the catalogue is H, and with columns it is W.
  double beta = 1;            ///< of the loss
  GivenFactor allowed{};      ///< shaped as the factor that is found; 0 forbids a component
  /// What a component must explain to be kept, in variances of the sample's noise. By default it is
  /// twice the logarithm of the number of candidates.
  std::optional<double> least_gain{};
  bool missing = false;        ///< whether NaN means an unknown value
  bool observed_only = false;  ///< whether what a sparse matrix doesn't store is unknown
  Index memory = 0;            ///< a cap in bytes; larger results go to scratch files
  std::filesystem::path scratch{};
};

namespace detail {

/// The best of k useless components explains about 2·ln(k) variances of noise by chance (Foster and
/// George, 1994). With a few, the usual test at 5% is the stricter.
inline double price_of_a_component(std::optional<double> least_gain, Index candidates) {
  return least_gain.value_or(std::max(2 * std::log(static_cast<double>(candidates)), 3.84));
}

/// Known components, and which of them each sample may have.
template <Scalar T>
class Catalogue {
 public:
  /// Collective. `permitted` is laid out as the factor that is found.
  Catalogue(const Tall<T>& known, std::optional<Tall<T>> permitted, const Observations<T>& data)
      : components(whole_in_doubles(known, data.budget)),
        allowed(std::move(permitted)),
        fits_(data.budget.threads, SampleFit{components.view(), data.beta}),
        sums_(known.width) {
    components.for_each([&](Index line) {
      for (Index c = 0; c < components.width; ++c) sums_[c] += components(line, c);
    });
  }

  Tall<double> components;
  std::optional<Tall<T>> allowed;

  /// A thread's fit, with the candidates of a sample. A component that is all zero is none.
  SampleFit& fit_for(int thread, Index sample) {
    SampleFit& fit = fits_[thread];
    fit.candidates.clear();
    for (Index c = 0; c < components.width; ++c) {
      if (sums_[c] > 0 && (!allowed || (*allowed)(sample, c) > 0)) fit.candidates.push_back(c);
    }
    return fit;
  }

  void evict() const {
    components.evict();
    if (allowed) allowed->evict();
  }

 private:
  std::vector<SampleFit> fits_;
  std::vector<double> sums_;
};

/// Collective. The amounts of each sample, along the axis that the catalogue doesn't have.
template <Scalar T>
Tall<T> attribution(const Observations<T>& data, Catalogue<T>& catalogue,
                    std::optional<double> least_gain, const ShareDone& tell = {}) {
  if (least_gain && !(*least_gain >= 0 && std::isfinite(*least_gain))) {
    refuse(option("least_gain"), " must be finite, and 0 or more, not ", *least_gain);
  }
  if (!std::isfinite(data.beta)) refuse("the loss's beta must be finite, not ", data.beta);
  const Axis axis = other(catalogue.components.axis);
  const Tall<T> found{data.a.comm(), data.a.layout(), axis, catalogue.components.width,
                      data.budget};
  const auto attribute_one = [&](int thread, Index sample, std::span<const SampleEntry> entries,
                                 std::span<double> amounts) {
    SampleFit& fit = catalogue.fit_for(thread, sample);
    if (!fit.take(entries)) return;
    fit.pose_with_own_noise();
    fit.search.solve();
    fit.search.choose(price_of_a_component(least_gain, std::ssize(fit.candidates)));
    fit.fit_chosen(amounts);
  };
  Samples<T>{data, axis}.for_each({&found, 1}, attribute_one, tell, [&] { catalogue.evict(); });
  return found;
}

}  // namespace detail

/// Collective. The W (for samples in rows) or the H that goes with a catalogue, laid out as that
/// factor of `a`. A component that a sample gives no evidence for is exactly zero, and the others
/// minimise the loss. It reads `a` once, on the host, and each sample's result depends on it alone.
///
/// Throws for a catalogue that doesn't suit the matrix, and for a negative or infinite entry.
template <LocalBlock Local, Partition P>
auto attribute(const DistMatrix<Local, P>& a, const GivenFactor& catalogue,
               const AttributeOptions& options = {}) {
  using T = typename Local::value_type;
  const detail::Observations<T> data{.a = a,
                                     .beta = options.beta,
                                     .known = {options.missing, options.observed_only},
                                     .budget = {options.memory, options.scratch}};
  const auto beside = [&](const GivenFactor& given, Axis axis, const char* name) {
    return detail::factor_beside(data.a, given, axis, name, data.budget);
  };
  const detail::Tall<T> known = beside(catalogue, other(options.samples), "the catalogue");
  std::optional<detail::Tall<T>> allowed;
  if (options.allowed) allowed = beside(options.allowed, options.samples, "what is allowed");
  if (allowed && allowed->width != known.width) {
    detail::refuse("the catalogue has ", known.width, " components, and what is allowed has ",
                   allowed->width);
  }
  detail::Catalogue<T> all{known, allowed, data};
  return detail::attribution(data, all, options.least_gain).matrix;
}

}  // namespace dnmf
