#include <pleach/pleach.hpp>

#if !defined(PLEACH_COMPILED) || defined(FMT_HEADER_ONLY)
#error "pleach::compiled must bring both the cores and fmt compiled"
#endif

int main() {
  const Eigen::MatrixXf x = pleach::normal<float>(pleach::Key{0}, 100, 2);
  const auto [sources, targets] = pleach::align(pleach::Key{1}, x, x);
  fmt::print("{} pairs\n", sources.rows());
  const Eigen::VectorXf y = x.col(0);
  const pleach::GaussianProcess process(pleach::Rbf{}, pleach::Dataset{x, y}, 0.01);
  const bool paired = (sources - targets).squaredNorm() < x.squaredNorm() / 2;
  return paired && (process.mean(x) - y).norm() < y.norm() / 10 ? 0 : 1;
}
