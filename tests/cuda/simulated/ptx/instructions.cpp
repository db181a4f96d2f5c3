// What each PTX instruction does to a warp. Approximate ones are exact here, and nothing flushes
// subnormal numbers.
#include "program.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace simulated::ptx {
namespace {

using Action = Instruction::Action;
using Text = std::string_view;
__extension__ using Wide = __int128;

template <class T>
concept Number = std::is_arithmetic_v<T>;

template <Number T>
T as(Word word) {
  if constexpr (std::same_as<T, float>)
    return std::bit_cast<T>(static_cast<std::uint32_t>(word));
  else if constexpr (std::same_as<T, double>)
    return std::bit_cast<T>(word);
  else
    return static_cast<T>(word);
}

template <Number T>
Word word_of(T value) {
  if constexpr (std::same_as<T, float>)
    return std::bit_cast<std::uint32_t>(value);
  else if constexpr (std::same_as<T, double>)
    return std::bit_cast<Word>(value);
  else
    return static_cast<Word>(value);
}

template <std::invocable<int> Visit>
void for_each_lane(Mask mask, const Visit& visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

/// The first operand ← function(the others, as the types In).
template <auto Function, Number... In>
void apply(const Instruction& instruction, Warp& warp, Mask mask) {
  [&]<std::size_t... N>(std::index_sequence<N...>) {
    Word* const out = warp[instruction.operands[0]].data();
    const std::array<const Word*, sizeof...(N)> in{warp[instruction.operands[N + 1]].data()...};
    const auto result = [=](int lane) { return word_of(Function(as<In>(in[N][lane])...)); };
    if (~mask != 0) return for_each_lane(mask, [&](int lane) { out[lane] = result(lane); });
#pragma omp simd
    for (int lane = 0; lane < warp_size; ++lane) out[lane] = result(lane);
  }(std::index_sequence_for<In...>{});
}

/// The action for a function that takes N numbers of one type.
template <Number T, int N, std::default_initializable F>
Action of(F /*function*/) {
  if constexpr (N == 1)
    return apply<F{}, T>;
  else if constexpr (N == 2)
    return apply<F{}, T, T>;
  else
    return apply<F{}, T, T, T>;
}

/// Gives use(T{}) for the type that PTX calls `name`, or null.
template <std::invocable<float> Use>
Action with_type(Text name, const Use& use) {
  if (name == "f32") return use(float{});
  if (name == "f64") return use(double{});
  if (name == "s16") return use(std::int16_t{});
  if (name == "s32") return use(std::int32_t{});
  if (name == "s64") return use(std::int64_t{});
  if (name == "u8" || name == "b8") return use(std::uint8_t{});
  if (name == "u16" || name == "b16") return use(std::uint16_t{});
  if (name == "u32" || name == "b32") return use(std::uint32_t{});
  return name == "u64" || name == "b64" ? use(Word{}) : nullptr;
}

template <Number T>
Action comparison(Text name) {
  if (name == "eq") return of<T, 2>(std::equal_to{});
  if (name == "lt") return of<T, 2>(std::less{});
  if (name == "le") return of<T, 2>(std::less_equal{});
  if (name == "gt") return of<T, 2>(std::greater{});
  if (name == "ge") return of<T, 2>(std::greater_equal{});
  if (name == (std::integral<T> ? "ne" : "neu")) return of<T, 2>(std::not_equal_to{});
  if constexpr (std::floating_point<T>) {
    if (name == "ne") return of<T, 2>([](T a, T b) { return a < b || a > b; });
    if (name == "equ") return of<T, 2>([](T a, T b) { return !(a < b || a > b); });
    if (name == "ltu") return of<T, 2>([](T a, T b) { return !(a >= b); });
    if (name == "leu") return of<T, 2>([](T a, T b) { return !(a > b); });
    if (name == "gtu") return of<T, 2>([](T a, T b) { return !(a <= b); });
    if (name == "geu") return of<T, 2>([](T a, T b) { return !(a < b); });
    if (name == "nan") return of<T, 2>([](T a, T b) { return std::isunordered(a, b); });
    if (name == "num") return of<T, 2>([](T a, T b) { return !std::isunordered(a, b); });
  }
  return nullptr;
}

/// The sum, rounded toward zero. What rounding to nearest has lost is found as Knuth does.
template <std::floating_point T>
T add_toward_zero(T a, T b) {
  const T sum = a + b, of_b = sum - a, lost = (a - (sum - of_b)) + (b - of_b);
  return lost != 0 && (lost < 0) != (sum < 0) ? std::nextafter(sum, T{0}) : sum;
}

template <std::floating_point T>
Action arithmetic(Text name) {
  if (name == "add" || name == "add.rn") return of<T, 2>(std::plus{});
  if (name == "add.rz") return apply<add_toward_zero<T>, T, T>;
  if (name == "sub" || name == "sub.rn") return of<T, 2>(std::minus{});
  if (name == "mul" || name == "mul.rn") return of<T, 2>(std::multiplies{});
  if (name == "div.rn" || name == "div.approx") return of<T, 2>(std::divides{});
  if (name == "fma.rn") return of<T, 3>([](T a, T b, T c) { return std::fma(a, b, c); });
  if (name == "neg") return of<T, 1>(std::negate{});
  if (name == "abs") return of<T, 1>([](T a) { return std::abs(a); });
  if (name == "min") return of<T, 2>([](T a, T b) { return std::fmin(a, b); });
  if (name == "max") return of<T, 2>([](T a, T b) { return std::fmax(a, b); });
  if (name == "copysign") return of<T, 2>([](T a, T b) { return std::copysign(b, a); });
  if (name == "sqrt.rn") return of<T, 1>([](T a) { return std::sqrt(a); });
  if (name == "rcp.rn" || name == "rcp.approx.ftz") return of<T, 1>([](T a) { return 1 / a; });
  return nullptr;
}

/// The sums of 32-bit pieces with which the library's sine and cosine reduce a large angle.
template <char Operation, bool TakesCarry, bool GivesCarry>
void add_with_carry(const Instruction& instruction, Warp& warp, Mask mask) {
  for_each_lane(mask, [&](int lane) {
    const auto in = [&](int n) -> Word { return warp[instruction.operands[n]][lane] & ~0U; };
    const Word carried = TakesCarry ? warp[carry][lane] : 0;
    Word sum = Operation == '-' ? in(1) - in(2) - carried : in(1) + in(2) + carried;
    if (Operation == 'l') sum = (in(1) * in(2) & ~0U) + in(3) + carried;
    if (Operation == 'h') sum = (in(1) * in(2) >> 32U) + in(3) + carried;
    warp[instruction.operands[0]][lane] = sum & ~0U;
    if (GivesCarry) warp[carry][lane] = sum >> 32U & 1U;
  });
}

template <std::integral T>
Action bitwise(Text name) {
  constexpr unsigned bits = 8 * sizeof(T);
  if (name == "and") return of<T, 2>(std::bit_and<T>{});
  if (name == "or") return of<T, 2>(std::bit_or<T>{});
  if (name == "xor") return of<T, 2>(std::bit_xor<T>{});
  if (name == "not") return of<T, 1>(std::bit_not<T>{});
  constexpr auto left = [](Word a, unsigned by) { return T(by < bits ? a << by : 0); };
  constexpr auto right = [](T a, unsigned by) { return T(by < bits ? a >> by : -(Wide{a} < 0)); };
  constexpr auto extract = [](T a, unsigned first, unsigned length) {
    return T(T(Word(a) << (bits - first - length)) >> (bits - length));
  };
  constexpr auto insert = [](Word field, Word into, unsigned first, unsigned length) {
    const auto ones = static_cast<Word>(((Wide{1} << length) - 1) << first);
    return T((into & ~ones) | (field << first & ones));
  };
  if (name == "shl") return apply<left, Word, unsigned>;
  if (name == "shr") return apply<right, T, unsigned>;
  if (name == "bfe") return apply<extract, T, unsigned, unsigned>;
  if (name == "bfi") return apply<insert, Word, Word, unsigned, unsigned>;
  if (name != "clz") return nullptr;
  return of<std::make_unsigned_t<T>, 1>([](auto a) { return std::countl_zero(a); });
}

/// What may overflow is done without a sign. A division by zero gives any value.
template <std::integral T>
Action arithmetic(Text name) {
  using U = std::make_unsigned_t<T>;
  if (name == "add") return of<Word, 2>([](Word a, Word b) { return T(a + b); });
  if (name == "sub") return of<Word, 2>([](Word a, Word b) { return T(a - b); });
  if (name == "neg") return of<Word, 1>([](Word a) { return T(-a); });
  if (name == "mul.lo") return of<Word, 2>([](Word a, Word b) { return T(a * b); });
  if (name == "mad.lo") return of<Word, 3>([](Word a, Word b, Word c) { return T(a * b + c); });
  if (name == "mul.wide") return of<T, 2>([](T a, T b) { return Word(a) * Word(b); });
  if (name == "mul.hi") {
    __extension__ using Long = unsigned __int128;
    return of<T, 2>([](T a, T b) { return T(Long(a) * Long(b) >> 8 * sizeof(U)); });
  }
  if (name == "div") return of<T, 2>([](T a, T b) { return T(b == 0 ? -1 : a / b); });
  if (name == "rem") return of<T, 2>([](T a, T b) { return T(b == 0 ? -1 : a % b); });
  if (name == "abs") return of<T, 1>([](T a) { return T(Wide{a} < 0 ? -Word(a) : a); });
  if (name == "min") return of<T, 2>([](T a, T b) { return a < b ? a : b; });
  if (name == "max") return of<T, 2>([](T a, T b) { return a < b ? b : a; });
  return bitwise<T>(name);
}

/// To an integer it saturates, and NaN gives 0.
template <Number To, Number From>
To converted(From value) {
  if constexpr (std::integral<To> && std::floating_point<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (!(value > static_cast<From>(Limits::min()))) return std::isnan(value) ? 0 : Limits::min();
  }
  return static_cast<To>(value);
}

template <Number To, Number From>
Action conversion(Text name) {
  if (name == "cvt" || name == "cvt.rn") return apply<converted<To, From>, From>;
  if constexpr (std::floating_point<From> && sizeof(To) >= 4) {
    if (name == "cvt.rzi") return of<From, 1>([](From a) { return converted<To>(std::trunc(a)); });
    if (name == "cvt.rmi") return of<From, 1>([](From a) { return converted<To>(std::floor(a)); });
    if (name == "cvt.rni") return of<From, 1>([](From a) { return converted<To>(std::rint(a)); });
  }
  return nullptr;
}

/// The region that holds so many bytes from an address on.
Region& region_of(Warp& warp, Word address, Word bytes, unsigned reach) {
  const Word space = address >> 28U < spaces ? address >> 28U : 0;
  require((reach >> space & 1U) != 0, "a kernel uses an address of another state space");
  Region& region = warp.regions[space];
  const auto holds = [&] {
    return address >= region.first && address + bytes <= region.first + region.bytes;
  };
  if (space == 0 && !holds()) {
    const std::span<char> found = allocation_at(address);
    region = {reinterpret_cast<Word>(found.data()), found.size(), found.data()};
  }
  require(holds(), "a kernel reads or writes out of bounds");
  return region;
}

/// A load or a store of Count values, whose bounds and alignment are checked for each thread.
template <Number T, int Count, bool Stores>
void access(const Instruction& instruction, Warp& warp, Mask mask) {
  constexpr Word bytes = Count * sizeof(T);
  const Lanes& bases = warp[instruction.operands[Stores ? 0 : Count]];
  std::array<Word*, Count> values{};
  for (int n = 0; n < Count; ++n) values[n] = warp[instruction.operands[n + Stores]].data();
  const bool is_narrow = instruction.reach == 1U << static_cast<unsigned>(Space::shared);
  const Word offset = instruction.offset, address_bits = is_narrow ? ~0U : ~Word{0};
  Region region;
  for_each_lane(mask, [&](int lane) {
    const Word address = (bases[lane] + offset) & address_bits;
    if (address % bytes != 0) require(false, "a kernel's address is not aligned");
    if (address < region.first || address + bytes > region.first + region.bytes) {
      region = region_of(warp, address, bytes, instruction.reach);
    }
    char* const place = region.data + lane * region.stride + (address - region.first);
    for (int n = 0; n < Count; ++n) {
      T value = as<T>(values[n][lane]);
      if (Stores) std::memcpy(place + n * sizeof(T), &value, sizeof(T));
      if (!Stores) std::memcpy(&value, place + n * sizeof(T), sizeof(T));
      if (!Stores) values[n][lane] = word_of(value);
    }
  });
  if (Stores && region.first >= window_of(Space::constant)) {
    state.counters.bytes_stored += std::popcount(mask) * bytes;
  }
}

/// Such as ld.global.nc.v2, or st with no space, whose address is generic.
template <Number T>
Action access_of(Text name, unsigned& reach) {
  using enum Space;
  const auto bit = [](Space space) { return 1U << static_cast<unsigned>(space); };
  const auto takes = [&](Text part) {
    return name.starts_with(part) && (name.remove_prefix(part.size()), true);
  };
  const bool stores = !takes("ld") && takes("st");
  reach = bit(global) | bit(shared) | bit(local) | bit(constant);
  if (takes(".global.nc") || takes(".global")) reach = bit(global) | bit(constant);
  if (takes(".shared")) reach = bit(shared);
  if (takes(".local")) reach = bit(local);
  if (takes(".param")) reach = bit(local) | bit(argument);
  if (stores) reach &= ~(bit(argument) | bit(constant));
  if (name == ".v4") return stores ? access<T, 4, true> : access<T, 4, false>;
  if (name == ".v2") return stores ? access<T, 2, true> : access<T, 2, false>;
  if (!name.empty()) return nullptr;
  return stores ? access<T, 1, true> : access<T, 1, false>;
}

/// The operands are the result, whether it is valid, the value, the bits, a bound and a mask.
void exchange_in_warp(const Instruction& instruction, Warp& warp, Mask /*all*/) {
  const auto operand = [&](int n) -> Lanes& { return warp[instruction.operands[n]]; };
  require(operand(4)[0] == warp_size - 1 && as<Mask>(operand(5)[0]) == ~0U,
          "only shuffles of the whole warp are simulated");
  const Lanes passed = operand(2);
  for (Word lane = 0; lane < warp_size; ++lane) {
    operand(0)[lane] = passed[(lane ^ operand(3)[lane]) % warp_size];
  }
  operand(1).fill(1);
}

template <std::unsigned_integral Half>
void unpack(const Instruction& instruction, Warp& warp, Mask mask) {
  for_each_lane(mask, [&](int lane) {
    const Word both = warp[instruction.operands[2]][lane];
    warp[instruction.operands[0]][lane] = Half(both);
    warp[instruction.operands[1]][lane] = Half(both >> 8 * sizeof(Half));
  });
}

template <std::unsigned_integral Half>
Action packing(Text shape) {
  if (shape == "{xx}x") return unpack<Half>;
  if (shape != "x{xx}") return nullptr;
  return of<Half, 2>([](Half low, Half high) { return Word{high} << 8 * sizeof(Half) | low; });
}

/// The instructions that have only one type, or none.
const std::map<Text, Action> by_whole_name{{"and.pred", of<Word, 2>(std::bit_and{})},
                                           {"or.pred", of<Word, 2>(std::bit_or{})},
                                           {"xor.pred", of<Word, 2>(std::bit_xor{})},
                                           {"not.pred", of<Word, 1>([](Word a) { return a ^ 1U; })},
                                           {"mov.pred", of<Word, 1>([](Word a) { return a & 1U; })},
                                           {"add.cc.u32", add_with_carry<'+', false, true>},
                                           {"addc.cc.u32", add_with_carry<'+', true, true>},
                                           {"addc.u32", add_with_carry<'+', true, false>},
                                           {"sub.cc.u32", add_with_carry<'-', false, true>},
                                           {"subc.cc.u32", add_with_carry<'-', true, true>},
                                           {"subc.u32", add_with_carry<'-', true, false>},
                                           {"mad.lo.cc.u32", add_with_carry<'l', false, true>},
                                           {"madc.lo.cc.u32", add_with_carry<'l', true, true>},
                                           {"madc.hi.cc.u32", add_with_carry<'h', true, true>},
                                           {"madc.hi.u32", add_with_carry<'h', true, false>}};

/// Takes the last part off a name such as cvt.rn.f32.s32.
Text take_type(Text& name) {
  const std::size_t dot = name.rfind('.');
  return dot == Text::npos ? "" : std::exchange(name, name.substr(0, dot)).substr(dot + 1);
}

Action action_of(Text name, Text shape, unsigned& reach) {
  if (const auto found = by_whole_name.find(name); found != by_whole_name.end()) {
    return found->second;
  }
  if (name == "mov.b64" && shape != "xx") return packing<std::uint32_t>(shape);
  if (name == "mov.b32" && shape != "xx") return packing<std::uint16_t>(shape);
  return with_type(take_type(name), [&]<Number T>(T) -> Action {
    if (name == "mov" || name.starts_with("cvta.")) return of<Word, 1>([](Word a) { return a; });
    if (name == "selp") return of<Word, 3>([](Word a, Word b, Word c) { return c != 0 ? a : b; });
    if (name.starts_with("ld") || name.starts_with("st")) return access_of<T>(name, reach);
    if (name.starts_with("setp.")) return comparison<T>(name.substr(5));
    if (!name.starts_with("cvt.")) return arithmetic<T>(name);
    return with_type(take_type(name), [&]<Number To>(To) { return conversion<To, T>(name); });
  });
}

}  // namespace

bool decode(std::string_view opcode, std::string_view shape, Instruction& instruction) {
  using enum Instruction::Kind;
  if (opcode == "bar.sync" && shape == "x") {
    instruction.kind = barrier;
  } else if (opcode == "bar.warp.sync") {
    instruction.kind = whole_warp;
  } else if (opcode == "shfl.sync.bfly.b32" && shape == "xxxxxx") {
    instruction.kind = whole_warp;
    instruction.action = exchange_in_warp;
  } else {
    instruction.action = action_of(opcode, shape, instruction.reach);
  }
  return instruction.kind != plain || instruction.action != nullptr;
}

}  // namespace simulated::ptx
