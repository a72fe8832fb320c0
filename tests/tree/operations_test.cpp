// Each operation on trees, with its errors.
#include <pleach/tree.hpp>

#include "support/trees.hpp"

#include <complex>
#include <limits>
#include <sstream>

namespace trees {

TEST_CASE("leaves gives references", "[tree]") {
  Sphere sphere{{1, 2, 3}, 4};
  auto [center, radius] = pl::leaves(sphere);
  center.x() = 7;
  radius = 8;
  CHECK(identical(sphere, {{7, 2, 3}, 8}));

  std::vector<Sphere> spheres(2, sphere);
  const auto all = pl::leaves(spheres);
  REQUIRE(all.size() == 4);
  std::get<std::reference_wrapper<double>>(all[3]).get() = 9;
  CHECK(spheres[1].radius == 9);
}

TEST_CASE("structures compare and print", "[tree]") {
  const auto network = example<Network<double>>();
  CHECK(fmt::format("{}", pl::structure(network)) ==
        "{name: \"net\", layers: [{weight: *, bias: *, activation: 1}, "
        "{weight: *, bias: nullopt, activation: 0}], gains: {in: *, out: *}, epoch: *, key: *}");
  auto other = network;
  other.layers[0].weight.resize(0, 0);
  CHECK(pl::structure(other) == pl::structure(network));
  other.layers[1].activation = Activation::tanh;
  CHECK(pl::structure(other) != pl::structure(network));
  other = network;
  other.layers.pop_back();
  CHECK(pl::structure(other) != pl::structure(network));
  CHECK(pl::structure(1.0) != pl::structure(network));
}

TEST_CASE("unflatten checks its leaves", "[tree]") {
  auto [leaves, structure] = pl::flatten(example<Network<double>>());
  auto wrong = leaves;
  wrong[1] = 1.0;
  const auto rebuild = [&wrong, shape = structure] { return pl::unflatten(shape, wrong); };
  CHECK_THROWS_WITH(rebuild(), says("leaf 1") && says("layers.0.bias"));
  wrong.pop_back();
  CHECK_THROWS_WITH(rebuild(), says("7 leaves") && says("6 were given"));
}

TEST_CASE("trees that differ give the path and both shapes", "[tree]") {
  const auto a = example<Network<double>>();
  auto b = a;
  const auto first = [](const auto& x, const auto& /*y*/) { return x; };
  const auto fails_with = [&](const std::string& message) {
    CHECK_THROWS_WITH(pl::tree_map(first, a, b), says("tree_map: the trees differ at " + message));
    CHECK_THROWS_AS(pl::tree_dot(a, b), pl::Error);
    CHECK_THROWS_AS(pl::approx_equal(a, b), pl::Error);
    b = a;
  };
  b.layers[1].weight.setZero(2, 1);
  fails_with("\"layers.1.weight\": shape 1 x 2 against shape 2 x 1");
  b.layers.pop_back();
  fails_with("\"layers\": length 2 against length 1");
  b.layers[0].bias.reset();
  fails_with("\"layers.0.bias\": a value against nullopt");
  b.gains = {{"in", 1.0}, {"mid", 1.0}};
  fails_with("\"gains\": keys {in, out} against keys {in, mid}");
  b.name = "other";
  fails_with(R"("name": the static value "net" against the static value "other")");

  struct Original {
    double radius;
    Eigen::Vector3d center;
  };
  struct Renamed {
    double r;
    Eigen::Vector3d center;
  };
  CHECK_THROWS_WITH(pl::tree_map(first, Original{1, {1, 2, 3}}, Renamed{1, {1, 2, 3}}),
                    says("fields {radius, center} against fields {r, center}"));

  std::vector<Eigen::VectorXd> target{Eigen::VectorXd::Ones(2), Eigen::VectorXd::Ones(2)};
  const std::vector<Eigen::VectorXd> ragged{Eigen::VectorXd::Ones(2), Eigen::VectorXd::Ones(3)};
  CHECK_THROWS_AS(pl::tree_for_each([](auto& x, const auto& y) { x += y; }, target, ragged),
                  pl::Error);
  CHECK(target[0][0] == 1);
}

TEST_CASE("tree_map evaluates what the function returns", "[tree]") {
  using Vectors = std::vector<Eigen::VectorXd>;
  Vectors vectors{Eigen::Vector3d(1, 2, 3)};
  const Vectors sums = pl::tree_map([](auto a, auto b) { return a + b; }, vectors, vectors);
  CHECK(sums[0] == Eigen::Vector3d(2, 4, 6));
  const Vectors squares = pl::tree_map([](const auto& x) { return x.array().square(); }, vectors);
  CHECK(squares[0] == Eigen::Vector3d(1, 4, 9));
  pl::tree_map_in_place([](const auto& x) { return x.reverse(); }, vectors);
  CHECK(vectors[0] == Eigen::Vector3d(3, 2, 1));

  CHECK(pl::tree_map([](const auto& x) { return x.sum(); }, vectors) == std::vector{6.0});
  CHECK(pl::tree_map([](auto x) { return x * 0.5; }, std::pair{1, 3}) == std::pair{0.5, 1.5});

  struct Point {
    Eigen::Vector3d at;
  };
  CHECK_THROWS_WITH(pl::tree_map([](const auto& x) { return x.head(2); }, Point{{1, 2, 3}}),
                    says("2 x 1") && says("\"at\""));
}

TEST_CASE("functions can be given the path", "[tree]") {
  std::map<std::string, std::pair<int, int>> tree{{"a", {1, 2}}};
  const auto named = pl::tree_map_with_path(
      [](const std::string& path, int x) { return fmt::format("{}={}", path, x); }, tree);
  CHECK(named.at("a").second == "a.1=2");
  pl::tree_for_each_with_path([](const std::string& path, int& x) { x += path == "a.0" ? 10 : 0; },
                              tree);
  CHECK(tree.at("a") == std::pair{11, 2});
}

TEST_CASE("a traversal can stop at subtrees", "[tree]") {
  using Stop = pl::StopAt<Sphere>;
  const std::vector<Sphere> spheres{{{0, 0, 0}, 1}, {{0, 0, 0}, 2}};
  CHECK(pl::tree_map<Stop>([](const Sphere& s) { return s.radius; }, spheres) ==
        std::vector{1.0, 2.0});
  CHECK(pl::leaf_paths<Stop>(spheres) == Paths{"0", "1"});
  const auto [leaves, structure] = pl::flatten<Stop>(spheres);
  CHECK(std::get<Sphere>(leaves[1]).radius == 2);
  CHECK(identical(pl::unflatten(structure, leaves), spheres));
  CHECK(pl::leaf_paths<pl::StopIf<std::is_enum>>(Layer<double>{}) == Paths{"weight", "activation"});
}

TEST_CASE("tree_reduce folds in order", "[tree]") {
  const std::tuple digits{1, std::vector{2, 3}, std::optional{4}};
  CHECK(pl::tree_reduce([](int total, int x) { return (10 * total) + x; }, 0, digits) == 1234);
  CHECK(pl::tree_reduce([](int total, int x, int y) { return total + (x * y); }, 0, digits,
                        digits) == 30);
}

TEST_CASE("tree_transpose swaps two levels", "[tree]") {
  using Rows = std::vector<std::tuple<int, double>>;
  const Rows rows{{1, 0.5}, {2, 1.5}};
  const auto columns = pl::tree_transpose(rows);
  CHECK(columns == std::tuple{std::vector{1, 2}, std::vector{0.5, 1.5}});
  CHECK(pl::tree_transpose(columns) == rows);
  CHECK(std::get<0>(pl::tree_transpose(Rows{})).empty());
  const std::pair halves{std::vector{1}, std::vector{0.5}};
  CHECK(pl::tree_transpose(halves)[0] == std::pair{1, 0.5});

  std::map<std::string, std::vector<int>> series{{"a", {1, 2}}, {"b", {3, 4}}};
  CHECK(pl::tree_transpose(series)[1] == std::map<std::string, int>{{"a", 2}, {"b", 4}});
  CHECK(pl::tree_transpose(pl::tree_transpose(series)) == series);
  series["b"].push_back(5);
  CHECK_THROWS_WITH(pl::tree_transpose(series), says("\"b\": length 2 against length 3"));
}

TEST_CASE("ravel is column-major, and as wide as the widest leaf", "[tree]") {
  Eigen::Matrix<float, 2, 2, Eigen::RowMajor> matrix;
  matrix << 1, 2, 3, 4;
  const Eigen::VectorXf narrow = pl::ravel(std::pair{matrix, 9});
  CHECK(narrow == Eigen::Vector4f(1, 3, 2, 4));
  const Eigen::VectorXd wide = pl::ravel(std::pair{1.0F, 0.1});
  CHECK(wide == Eigen::Vector2d(1, 0.1));
  CHECK_THROWS_WITH(pl::unravel(matrix, wide), says("4 floating-point") && says("2 x 1"));
}

TEST_CASE("tree_replace changes one subtree", "[tree]") {
  const auto network = example<Network<double>>();
  CHECK(pl::tree_replace(network, &Network<double>::epoch, 9).epoch == 9);
  CHECK(pl::tree_replace(
            network, [](auto& n) -> auto& { return n.layers[1].bias; }, Eigen::VectorXd::Ones(1))
            .layers[1]
            .bias.has_value());
  CHECK(pl::tree_replace(network, "gains.in", 3).gains.at("in") == 3);
  CHECK(pl::tree_replace(network, "name", "new").name == "new");
  CHECK(pl::tree_replace(network, "layers.1", network.layers[0]).layers[1].weight.cols() == 3);
  CHECK(pl::tree_replace(network, "layers.1.weight", Eigen::MatrixXd::Ones(4, 4))
            .layers[1]
            .weight.sum() == 16);
  CHECK(pl::tree_replace(Line(2, 1), "intercept", 5.0).y(0) == 5);
  CHECK_THROWS_WITH(pl::tree_replace(network, "layers.2", network.layers[0]),
                    says("no subtree at \"layers.2\""));
  CHECK_THROWS_WITH(pl::tree_replace(network, "name", 3), says("\"name\" cannot hold"));
  CHECK_THROWS_WITH(pl::tree_replace(example<Sphere>(), "center", Eigen::VectorXd::Ones(2)),
                    says("2 x 1"));
}

TEST_CASE("a part is a tree of the chosen leaves", "[tree]") {
  const std::vector<Sphere> spheres{{{1, 2, 3}, 4}, {{5, 6, 7}, 8}};
  const auto [radii, centers] =
      pl::partition(spheres, []<class L>(const std::string& /*path*/, const L& /*leaf*/) {
        return std::is_same_v<L, double>;
      });
  CHECK(text(radii) == "{0.radius: 4, 1.radius: 8}");
  CHECK(pl::ravel(radii) == Eigen::Vector2d(4, 8));
  const auto grown = pl::combine(pl::unravel(radii, Eigen::Vector2d(40, 80)), centers);
  CHECK(identical(grown[1], {{5, 6, 7}, 80}));
  CHECK_THROWS_WITH(pl::combine(radii, radii), says("\"0.center\" is in neither"));
  CHECK_THROWS_WITH(pl::tree_dot(radii, centers), says("selection"));
}

TEST_CASE("tree_cast changes the scalar of a templated tree", "[tree]") {
  const auto network = example<Network<double>>();
  const Network<float> narrow = pl::tree_cast<float>(network);
  CHECK(pl::approx_equal(narrow, network));
  CHECK(narrow.key == network.key);
}

TEST_CASE("norms and closeness at the edges", "[tree]") {
  CHECK(pl::tree_norm(std::pair{3e200, 4e200}) == Approx(5e200));
  CHECK(pl::tree_norm(std::pair{3e-200, 4e-200}) * 1e200 == Approx(5));
  CHECK(pl::tree_norm(std::pair{0.0, 0.0}) == 0);
  CHECK(pl::approx_equal(1.0, 1.0 + 1e-7));
  CHECK(pl::approx_equal(2 * Eigen::Vector2d(1, 2), Eigen::Vector2d(2, 4)));
  CHECK_FALSE(pl::approx_equal(1.0, 1.001));
  CHECK(pl::approx_equal(1.0, 1.001, {.relative = 0.01}));
  CHECK_FALSE(pl::approx_equal(1000000, 1000001));
  CHECK_FALSE(pl::approx_equal(std::complex(1.0, 1.0), std::complex(1.0, -1.0)));
#ifndef __FAST_MATH__
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const double infinity = std::numeric_limits<double>::infinity();
  CHECK_FALSE(pl::approx_equal(nan, nan));
  CHECK_FALSE(pl::approx_equal(infinity, 1.0));
  CHECK(pl::approx_equal(infinity, infinity));
#endif
}

TEST_CASE("any tree prints", "[tree]") {
  CHECK(text(example<Sphere>()) == "{center: [1, 2, 3], radius: 4}");
  CHECK(fmt::format("{:.1f}", pl::show(example<Containers>())) ==
        "((1.5, 2), [3.0, 4.0], {-1: 6.0, 9: 5.0}, [true, false], {<function>, (2.0, 1.0)})");
  CHECK(text(Eigen::Matrix2i{{1, 2}, {3, 4}}) == "[[1, 2], [3, 4]]");
  CHECK(text(Eigen::VectorXi::LinSpaced(1000, 0, 999)) ==
        "[0, 1, 2, ..., 997, 998, 999] (1000 x 1)");
  CHECK(text(Eigen::MatrixXd::Zero(500, 500).eval()).size() < 200);
  std::ostringstream out;
  out << pl::show(std::complex(1.0, -2.0));
  CHECK(out.str() == "1 - 2i");
}

}  // namespace trees
