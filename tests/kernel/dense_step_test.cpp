#include <pleach/kernel/dense_step.hpp>

#include "kernel/support.hpp"
#include "support/simd.hpp"

TEST_CASE("the engine's dense product works on ragged blocks, and nowhere else") {
  const MatrixXd A = pts(75, 140, 1);
  const MatrixXd B = pts(140, 9, 2);
  MatrixXd expected = pts(80, 9, 3);
  expected.block(2, 1, 71, 7) -= A.block(1, 3, 71, 133).lazyProduct(B.block(5, 0, 133, 7));
  on_every_simd([&] {
    using pl::detail::block_ref;
    MatrixXd C = pts(80, 9, 3);
    pl::detail::subtract_by_engine<double>(block_ref(C).block(2, 1, 71, 7),
                                           block_ref(A).block(1, 3, 71, 133),
                                           block_ref(B).block(5, 0, 133, 7));
    CHECK(matrix_error(C, expected) < 1e-14);
  });
}
