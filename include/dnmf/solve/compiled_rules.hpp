// The library's rules on the CPU, which dnmf::compiled has compiled already. A rule's arithmetic
// would otherwise be compiled with the program that names it, however little that is optimised.
#pragma once

#include <dnmf/cpu/step.hpp>
#include <dnmf/solve/automatic/steps.hpp>

#ifdef DNMF_PRECOMPILED

// The one unit that compiles them defines this as nothing.
#ifndef DNMF_EXTERN
#define DNMF_EXTERN extern
#endif

#define DNMF_COMPILED_RULE(Rule)                                   \
  DNMF_EXTERN template struct AnyRule<CpuStep<float>>::Held<Rule>; \
  DNMF_EXTERN template struct AnyRule<CpuStep<double>>::Held<Rule>

namespace dnmf::detail {

DNMF_COMPILED_RULE(MuFrobenius);
DNMF_COMPILED_RULE(MuKl);
DNMF_COMPILED_RULE(MuBeta);
DNMF_COMPILED_RULE(Hals);
DNMF_COMPILED_RULE(Bcd);
DNMF_COMPILED_RULE(Bpp);
DNMF_COMPILED_RULE(Newton);
DNMF_COMPILED_RULE(Extrapolated<MuFrobenius>);
DNMF_COMPILED_RULE(Extrapolated<MuKl>);
DNMF_COMPILED_RULE(Extrapolated<MuBeta>);
DNMF_COMPILED_RULE(Extrapolated<Hals>);
DNMF_COMPILED_RULE(Extrapolated<Bpp>);
DNMF_COMPILED_RULE(Extrapolated<Newton>);

}  // namespace dnmf::detail

#undef DNMF_COMPILED_RULE
#endif
