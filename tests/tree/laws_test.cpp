// Laws that hold for every tree.
#include <pleach/tree.hpp>

#include "support/trees.hpp"

namespace trees {

TEMPLATE_TEST_CASE("the laws of trees", "[tree]", Sphere, Network<double>, Recursive, Classes,
                   Containers) {
  const unsigned seed = GENERATE(1U, 2U, 3U);
  const auto a = sample<TestType>(seed);
  const auto b = sample<TestType>(seed + 100);
  const Eigen::VectorXd flat_a = pl::ravel<double>(a);
  const Eigen::VectorXd flat_b = pl::ravel<double>(b);
  STATIC_REQUIRE(pl::Tree<TestType>);
  REQUIRE_FALSE(identical(a, b));

  // x + y on floating-point leaves, and x on the rest.
  const auto add = []<class L>(const L& x, const L& y) {
    L sum = x;
    if constexpr (pl::detail::RealLeaf<L>) pl::coefficients(sum) += pl::coefficients(y);
    return sum;
  };

  SECTION("unflatten undoes flatten") {
    const auto [leaves, structure] = pl::flatten(a);
    CHECK(identical(pl::unflatten(structure, leaves), a));
    CHECK(identical(pl::unflatten(structure, pl::flatten(b).first), b));
    CHECK(structure == pl::structure(b));
    CHECK(structure.leaf_paths() == pl::leaf_paths(a));
    CHECK(structure.leaf_count() == std::ssize(pl::leaf_paths(a)));
  }
  SECTION("unravel undoes ravel") {
    CHECK(flat_a == pts(flat_a.size(), 1, seed));
    CHECK(identical(pl::unravel(b, flat_a), a));
  }
  SECTION("mapping is the same on the tree, on its vector and in place") {
    const TestType sum = pl::tree_map(add, a, b);
    CHECK(pl::ravel<double>(sum) == flat_a + flat_b);
    TestType updated = a;
    pl::tree_map_in_place(add, updated, b);
    CHECK(identical(updated, sum));
  }
  SECTION("maps compose") {
    const auto twice = [&](const auto& x) { return add(x, x); };
    CHECK(identical(pl::tree_map(twice, pl::tree_map(twice, a)),
                    pl::tree_map([&](const auto& x) { return twice(twice(x)); }, a)));
  }
  SECTION("the algebra is that of the vector") {
    CHECK(pl::tree_dot(a, b) == Approx(flat_a.dot(flat_b)));
    CHECK(pl::tree_norm(a) == Approx(flat_a.norm()));
    CHECK(pl::ravel<double>(pl::zeros_like(a)) == 0 * flat_a);
  }
  SECTION("combine undoes partition") {
    pl::Random random(pl::Key{seed});
    Paths wanted;
    const auto [in, out] = pl::partition(a, [&](const std::string& path) {
      const bool chosen = random.below(2) == 0;
      if (chosen) wanted.push_back(path);
      return chosen;
    });
    CHECK(pl::leaf_paths(in) == wanted);
    CHECK(pl::leaf_count(in) + pl::leaf_count(out) == pl::leaf_count(a));
    CHECK(identical(pl::combine(in, out), a));
    CHECK(identical(pl::combine(out, in), a));
  }
}

}  // namespace trees
