// Conjugate gradients on so many rows that it takes one column at a time.
#include "support/memory.hpp"

#include "linalg/support.hpp"

namespace {

/// The diagonal matrix of 1, 2, 3, 1, 2, 3, ..., on which CG takes three steps.
struct ThreeValues {
  using Scalar = double;
  pl::Index n;

  [[nodiscard]] pl::Index rows() const { return n; }
  [[nodiscard]] pl::Index cols() const { return n; }
  Eigen::MatrixXd operator*(Eigen::MatrixXd V) const {
    for (pl::Index e = 0; e < V.size(); ++e) V(e) *= static_cast<double>(1 + (e % n % 3));
    return V;
  }
};

}  // namespace

TEST_CASE("columns that are solved one at a time each begin at their own start", "[solve]") {
  const ThreeValues A{60'000};
  const Eigen::MatrixXd X = pts(A.n, 3, 1);
  const auto cold = pl::solve(A, A * X, {.memory_budget = 0});
  CHECK(cold.iterations() == 3);
  CHECK(matrix_error(cold.solution(), X) < 1e-12);
  const auto warm = pl::solve(A, A * X, X, {.memory_budget = 0});
  CHECK(warm.iterations() == 0);
  CHECK(warm.solution() == X);
}

#if PLEACH_TEST_GLIBC_MALLOC && defined(__OPTIMIZE__)
TEST_CASE("CG takes no more for each row than the manual says", "[solve]") {
  const ThreeValues A{1 << 20};  // So a byte for each row makes 1 MiB.
  const Eigen::MatrixXd b = Eigen::MatrixXd::Ones(A.n, 1);
  const pl::SolveOptions options{.probes = 2, .memory_budget = 0};
  CHECK(peak_mebibytes([&] { CHECK(pl::solve(A, b, options).converged()); }) <= 104);
  CHECK(peak_mebibytes([&] { CHECK(pl::log_determinant(A, options).converged()); }) <= 88);
}
#endif
