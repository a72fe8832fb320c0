// What the machine can do at best, on all its threads: the yardsticks for the other benchmarks.
#include <pleach/pairwise.hpp>

#include "support.hpp"

#include <array>

namespace pl = pleach;
using pl::Index;

namespace {

void on_every_thread(const auto& work) {
  pl::detail::parallel_for(pl::detail::thread_count(), true,
                           [&](Index thread) { benchmark::DoNotOptimize(work(thread)); });
}

/// Twelve independent chains hide the latency of a fused multiply-add.
void fma_peak(benchmark::State& state) {
  constexpr Index steps = 1'000'000;
  constexpr std::size_t chains = 12;
  const double ms = bench::time(state, [] {
    on_every_thread([](Index thread) {
      return pl::detail::with_simd<float>([start = static_cast<float>(thread)]<class P>() {
        std::array<P, chains> sums;
        PLEACH_UNROLL
        for (std::size_t c = 0; c < chains; ++c) sums[c] = start + static_cast<float>(c);
        for (Index step = 0; step < steps; ++step) {
          PLEACH_UNROLL
          for (std::size_t c = 0; c < chains; ++c) sums[c] = fma(sums[c], 0.5F, 1);
        }
        PLEACH_UNROLL
        for (std::size_t c = 1; c < chains; ++c) sums[0] += sums[c];
        return pl::detail::sum_lanes(sums[0]);
      });
    });
  });
  const int lanes = pl::detail::with_simd<float>([]<class P>() { return P::size; });
  state.counters["gflops"] = 2e-6 * steps * chains * lanes * pl::detail::thread_count() / ms;
  state.SetLabel(std::string(to_string(pl::active_simd())));
}

/// Sums a block of that many MiB.
void read_bandwidth(benchmark::State& state) {
  const Index count = state.range(0) << 18;
  const auto block = pl::detail::allocate_aligned<float>(count);
  std::fill_n(block.get(), count, 1.0F);
  const Index share = count / pl::detail::thread_count() / 64 * 64;
  const double ms = bench::time(state, [&] {
    on_every_thread([&](Index thread) {
      return pl::detail::with_simd<float>([share, in = block.get() + (thread * share)]<class P>() {
        P sum = 0;
        for (const float* at = in; at < in + share; at += 4 * P::size) {
          sum += (P::load(at) + P::load(at + P::size)) +
                 (P::load(at + (2 * P::size)) + P::load(at + (3 * P::size)));
        }
        return pl::detail::sum_lanes(sum);
      });
    });
  });
  state.counters["gb_per_s"] = 4e-6 * static_cast<double>(count) / ms;
}

}  // namespace

BENCHMARK(fma_peak)->Apply(bench::wall_time);
BENCHMARK(read_bandwidth)->Arg(4)->Arg(64)->Apply(bench::wall_time);
