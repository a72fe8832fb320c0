#include <pleach/pairwise/dense.hpp>

#include "support/simd.hpp"
#include "support/testing.hpp"

TEST_CASE("the dense product works on ragged blocks of either order, and nowhere else") {
  using pl::detail::block_ref;
  const Eigen::MatrixXd A = pts(75, 140, 1);
  const Eigen::MatrixXd At = A.transpose();
  const Eigen::MatrixXd B = pts(140, 9, 2);
  const bool transposed = GENERATE(false, true);
  const auto left =
      transposed ? block_ref(At).block(3, 1, 133, 71) : block_ref(A).block(1, 3, 71, 133);
  Eigen::MatrixXd expected = pts(80, 9, 3);
  expected.block(2, 1, 71, 7) -= A.block(1, 3, 71, 133).lazyProduct(B.block(5, 0, 133, 7));
  on_every_simd([&] {
    Eigen::MatrixXd C = pts(80, 9, 3);
    pl::detail::add_dense_product<double>(block_ref(C).block(2, 1, 71, 7), -1, left, transposed,
                                          block_ref(B).block(5, 0, 133, 7));
    CHECK(matrix_error(C, expected) < 1e-14);
  });
}
