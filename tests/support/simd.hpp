// Runs a test on every instruction set that this machine and this build have.
#pragma once

#include <pleach/scalar/dispatch.hpp>

#include "support/testing.hpp"

template <class Test>
void on_every_simd(Test test) {
  struct Restore {
    ~Restore() { pl::limit_simd(pl::Simd::avx512); }
  };
  const Restore restore;
  for (const pl::Simd simd : {pl::Simd::baseline, pl::Simd::avx2, pl::Simd::avx512}) {
    pl::limit_simd(simd);
    if (pl::active_simd() != simd) continue;
    INFO("on " << pl::to_string(simd));
    test();
  }
}
