#include <pleach/data.hpp>
#include <pleach/io.hpp>

#include "io/support.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

using namespace std::string_literals;

namespace {

/// Five training images and two test images, under the names that `prefix` and the rest make.
void write_set(const Scratch& scratch, const std::string& prefix,
               const std::string& labels = "\3\0\1\2\1"s, char joint = '-',
               const std::string& suffix = "") {
  const std::string test = prefix.find("emnist-") != std::string::npos ? "test" : "t10k";
  const auto write = [&](const std::string& name, char rank, const std::string& bytes) {
    scratch.write(prefix + name + joint + "idx" + rank + "-ubyte" + suffix,
                  suffix.empty() ? bytes : gzipped(bytes));
  };
  write("train-images", '3', tiny_images(5));
  write("train-labels", '1', tiny_labels(labels));
  write(test + "-images", '3', tiny_images(2, 244));
  write(test + "-labels", '1', tiny_labels(labels.substr(0, 2)));
}

}  // namespace

TEST_CASE("MNIST is found under each of its usual names") {
  const std::string place =
      GENERATE(as<std::string>{}, "", "raw/", "MNIST/raw/", "FashionMNIST/raw/", "KMNIST/raw/");
  const char joint = GENERATE('-', '.');
  const std::string suffix = GENERATE(as<std::string>{}, "", ".gz");
  const Scratch scratch;
  write_set(scratch, place, "\3\0\1\2\1"s, joint, suffix);
  const auto [train, validation, test] = pl::read_mnist(scratch.path(), {.validation = 2});
  const Eigen::VectorXd greys = Eigen::VectorXd::LinSpaced(18, 0, 17) / 255;
  CHECK(train.X().reshaped<Eigen::RowMajor>() == greys.cast<float>());
  CHECK(train.y() == Eigen::Vector3i(3, 0, 1));
  CHECK(validation.X()(0, 0) == 18.0F / 255);
  CHECK(validation.y() == Eigen::Vector2i(2, 1));
  CHECK(test.X()(1, 5) == 1);
  CHECK(test.in_dim() == 6);
}

TEST_CASE("EMNIST's images are turned upright, and its letters count from 0") {
  const Scratch scratch;
  write_set(scratch, "gzip/emnist-letters-", "\1\x1A\2\3\4");
  const auto letters =
      pl::read_mnist<std::uint8_t, pl::Labels::one_hot>(scratch.path(), {.validation = 0});
  CHECK(same(letters.train.X().row(0).cast<double>(), Eigen::MatrixXd{{0, 3, 1, 4, 2, 5}}));
  CHECK(letters.validation.n() == 0);
  CHECK(letters.validation.out_dim() == 26);
  CHECK(letters.test.y()(0, 0) + letters.test.y()(1, 25) == 2);
  CHECK(letters.test.y().cast<int>().sum() == 2);

  write_set(scratch, "gzip/emnist-digits-");
  CHECK_THROWS_WITH(pl::read_mnist(scratch.path()), says("more than one") && says(".kind"));
  CHECK(pl::read_mnist(scratch.path(), {.kind = pl::MnistKind::emnist_digits, .validation = 1})
            .train.y()(0) == 3);
  write_set(scratch, "gzip/emnist-letters-");
  CHECK_THROWS_WITH(pl::read_mnist(scratch.path(), {.kind = pl::MnistKind::emnist_letters}),
                    says("label 0 is not one of this set's 26 classes"));
}

TEST_CASE("the kind picks among torchvision's folders") {
  const Scratch scratch;
  write_set(scratch, "MNIST/raw/", "\1\1\1\1\1");
  write_set(scratch, "FashionMNIST/raw/", "\2\2\2\2\2");
  CHECK_THROWS_WITH(pl::read_mnist(scratch.path()), says("more than one"));
  CHECK(pl::read_mnist(scratch.path(), {.kind = pl::MnistKind::fashion_mnist, .validation = 1})
            .test.y()(0) == 2);
  CHECK_THROWS_WITH(pl::read_mnist(scratch.path(), {.kind = pl::MnistKind::kmnist}),
                    says("it lacks"));
}

TEST_CASE("the validation set is 5,000 training images, with their own labels, shuffled or not") {
  const Scratch scratch;
  write_set(scratch, "");
  constexpr std::uint32_t n = 6'001;
  std::string labels;
  std::string pixels;
  for (std::uint32_t i = 0; i < n; ++i) {
    labels += static_cast<char>(i % 49);
    pixels += pl::detail::little_endian_bytes(i, 6);
  }
  scratch.write("train-images-idx3-ubyte", idx_bytes(0x08, {n, 2, 3}, pixels));
  scratch.write("train-labels-idx1-ubyte", tiny_labels(labels));
  for (const auto& shuffle : {std::optional<pl::Key>{}, std::optional(pl::Key{1})}) {
    const auto data = pl::read_mnist(scratch.path(), {.shuffle = shuffle, .range = {0, 255}});
    CHECK(data.validation.n() == 5'000);
    const auto all = data.train + data.validation;
    Eigen::VectorXi rows = (all.X().col(0) + (256 * all.X().col(1))).cast<int>();
    CHECK(all.y() == rows.unaryExpr([](int row) { return row % 49; }));
    CHECK(std::is_sorted(rows.begin(), rows.end()) == !shuffle);
    std::sort(rows.begin(), rows.end());
    CHECK(rows == Eigen::VectorXi::LinSpaced(n, 0, n - 1));
  }
  CHECK(pl::read_mnist<std::uint8_t, pl::Labels::one_hot>(scratch.path()).test.out_dim() == 49);
}

TEST_CASE("a folder that is not a whole set is an error that names the file") {
  const Scratch scratch;
  const auto read_with = [&](const std::string& name, std::string_view bytes) {
    write_set(scratch, "", "\3\0\1\2\1"s, '-', ".gz");
    scratch.write(name, bytes);
    return pl::read_mnist(scratch.path(), {.validation = 1});
  };
  CHECK_THROWS_WITH(pl::read_mnist(scratch / "absent"), says("no such folder"));
  CHECK_THROWS_WITH(pl::read_mnist(scratch.path()),
                    says("lacks train-images-idx3-ubyte, train-labels"));
  const std::string images = "t10k-images-idx3-ubyte.gz";
  CHECK_THROWS_WITH(read_with(images, error_page), says(images + ": it is an HTML page"));
  CHECK_THROWS_WITH(read_with(images, tiny_labels("ab")), says("not the bytes of n images"));
  CHECK_THROWS_WITH(read_with(images, tiny_images(3)), says("2 labels for 3 images"));
  CHECK_THROWS_WITH(read_with(images, idx_bytes(0x08, {2, 1, 1}, "ab")),
                    says("[2, 3]") && says("[1, 1]"));
  CHECK(read_with(images, tiny_images(2)).test.n() == 2);
  CHECK_THROWS_WITH(pl::read_mnist(scratch.path()), says("5000 of its 5 training images"));
}

TEST_CASE("a normaliser and a loader's position are saved like any tree") {
  struct State {
    pl::Normalizer normalizer;
    pl::LoaderPosition position;
  };
  const Scratch scratch;
  const State state{pl::fit_normalizer(one_to_six()), {3, 64}};
  pl::save(scratch / "a", state);
  const State restored = pl::load(scratch / "a", State{});
  CHECK(restored.position == state.position);
  CHECK(same(restored.normalizer.apply(one_to_six()), Eigen::MatrixXd{{-1, -1, -1}, {1, 1, 1}}));
}
